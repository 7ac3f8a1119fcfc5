package advice

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// RemoveFinalizer takes the finalizer at an index off a terminating object. It fails on any other object of that name.
func RemoveFinalizer(d evidence.Deletion, index int) command.Command {
	patch := command.Kubectl(d.Namespace, "patch %s %s --type=json", d.Resource, d.Name)
	name := d.Finalizers[index].Name
	if index == 0 {
		return patch.ThenText("-p", "[\n  "+strings.Join(finalizerSteps(d, name, "0"), ",\n  ")+"]")
	}
	// A JSON patch removes by position, and a later finalizer moves up whenever one before it goes.
	moving := "[" + strings.Join(finalizerSteps(d, name, "{{$i}}"), ",") + "]"
	locate := fmt.Sprintf(`{{range $i, $f := .metadata.finalizers}}{{if eq $f %q}}%s{{end}}{{end}}`, name, moving)
	return command.Pipe(command.Kubectl(d.Namespace, "get %s %s -o go-template=%s", d.Resource, d.Name, locate), patch.Then("--patch-file=/dev/stdin"))
}

// finalizerSteps are the operations of a JSON patch.
func finalizerSteps(d evidence.Deletion, name, position string) (steps []string) {
	test := func(field, value string) string {
		return `{"op":"test","path":"/metadata/` + field + `","value":` + strconv.Quote(value) + `}`
	}
	if d.UID != "" {
		steps = append(steps, test("uid", d.UID))
	}
	return append(steps, test("deletionTimestamp", d.Due.UTC().Format(time.RFC3339)), test("finalizers/"+position, name),
		`{"op":"remove","path":"/metadata/finalizers/`+position+`"}`)
}

// ForceDelete ends a terminating Pod at once, but not the one that a StatefulSet has since created under its name.
func ForceDelete(pod evidence.Deletion) command.Command {
	force := command.Kubectl(pod.Namespace, "delete pod %s --grace-period=0 --force", pod.Name)
	if pod.UID == "" {
		return force
	}
	uid := command.Kubectl(pod.Namespace, "get pod %s -o 'jsonpath={.metadata.uid}'", pod.Name)
	return command.Sequence(command.Pipe(uid, command.New("grep -x %s", pod.UID)), force)
}
