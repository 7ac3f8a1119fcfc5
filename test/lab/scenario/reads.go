package scenario

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"time"

	registration "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

const (
	definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/"
	gadgets     = "gadgets.example.com"
	gadgetsInV2 = "/apis/example.com/v2/gadgets?limit=1"
)

// gadgetDefinition lacks only its versions.
const gadgetDefinition = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: gadgets, kind: Gadget}`

// defineGadgets stores them in the first of the versions.
func defineGadgets(l *lab.Lab, conversion string, versions ...string) {
	definition := gadgetDefinition + `
  conversion: ` + conversion + `
  versions:`
	for i, version := range versions {
		definition += fmt.Sprintf("\n  - {name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object}}}", version, i == 0)
	}
	l.Apply(definition)
}

const noConverter = "{strategy: None}"

func storeGadget(l *lab.Lab, namespace string) {
	defineGadgets(l, noConverter, "v1")
	l.Apply("apiVersion: example.com/v1\nkind: Gadget\nmetadata: {name: red, namespace: " + namespace + "}")
}

func convertGadgets(l *lab.Lab, url string) {
	const converter = "{strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: %q, caBundle: %s}}}"
	defineGadgets(l, fmt.Sprintf(converter, url, base64.StdEncoding.EncodeToString(l.CA.PEM)), "v1", "v2")
	l.AwaitText("/apis", "example.com/v2")
}

// deadConverter stores a Gadget in v1, and makes v2 the version that clients prefer.
func deadConverter(namespace string) func(*lab.Lab) {
	return func(l *lab.Lab) {
		storeGadget(l, namespace)
		convertGadgets(l, refusing.URL)
		l.AwaitText(gadgetsInV2, "conversion webhook")
	}
}

func slowConverter(by time.Duration) func(*lab.Lab) {
	return func(l *lab.Lab) { convertLate(l).Set(by) }
}

func convertLate(l *lab.Lab) *lab.Knob {
	var delay lab.Knob
	storeGadget(l, "default")
	convertGadgets(l, l.Serve(lab.Reviewer(func(ctx context.Context, review *apiextensionsv1.ConversionReview) error {
		lab.Sleep(ctx, delay.Get())
		review.Response = &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
		for _, stored := range review.Request.Objects {
			var object unstructured.Unstructured
			if err := object.UnmarshalJSON(stored.Raw); err != nil {
				return err
			}
			object.SetAPIVersion(review.Request.DesiredAPIVersion)
			review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, runtime.RawExtension{Object: &object})
		}
		return nil
	})))
	l.AwaitText(gadgetsInV2, `"red"`)
	return &delay
}

// removedVersion does as a hasty upgrade does: it drops v1 from the CRD while an object is still stored in it.
func removedVersion(l *lab.Lab) {
	storeGadget(l, "default")
	defineGadgets(l, noConverter, "v2", "v1")
	l.Caller(l.Client).Send(context.Background(), http.MethodPatch, definitions+gadgets+"/status", `{"status":{"storedVersions":["v2"]}}`)
	defineGadgets(l, noConverter, "v2")
	l.AwaitText(gadgetsInV2, "invalid group/version")
}

func podBehind(kubelet func(*lab.Lab) string) func(*lab.Lab) {
	return func(l *lab.Lab) {
		l.Start().AddNode(node, kubelet(l))
		l.Apply(podOnNode("web"))
	}
}

func kubeletTaking(delay time.Duration) func(*lab.Lab) {
	return podBehind(func(l *lab.Lab) string { return l.Kubelet(delay) })
}

var (
	listGadgets = words("list gadgets")
	logsOfWeb   = words("logs pod/web")
	execInWeb   = words("exec pod/web")
	realExec    = words("exec pod/web -- true")
)

var reads = []Scenario{
	{
		Name: "list-of-many", Core: true, Args: words("list configmaps"), Passes: words("get configmaps"),
		Says:  []string{"listing all 510 configmaps in default would take about"},
		Stage: func(l *lab.Lab) { createMany(l.Start(), 510, configMaps, `{"metadata":{"generateName":"many-"}}`) },
	},
	{
		Name: "list-behind-a-dead-converter", Args: listGadgets, Refused: words("get gadgets"),
		Cause: Finding{"conversion-webhook", stage.Schema, gadgets}, Stage: then(start, deadConverter("default")),
	},
	{
		Name: "get-behind-a-slow-converter", Args: words("get gadget/red"), Passes: words("get gadget/red"),
		Cause: Finding{"conversion-webhook", stage.Schema, gadgets}, Stage: then(start, slowConverter(slow)),
	},
	{
		Name: "delete-behind-a-hung-converter", Args: words("delete gadget/red"), Fails: impatient(words("delete gadget/red")),
		Cause: Finding{"conversion-webhook", stage.Schema, gadgets}, Stage: then(start, slowConverter(time.Hour)),
	},
	{
		Name: "list-of-a-removed-version", Args: listGadgets, Refused: words("get gadgets"),
		Cause: Finding{"stored-version-removed", stage.Schema, gadgets}, Stage: then(start, removedVersion),
	},
	{
		Name: "list-of-undecryptable-secrets", Args: words("list secrets"), Refused: words("get secrets"),
		Cause: Finding{"undecryptable", stage.Encryption, ""}, Stage: undecryptableSecret,
	},
	{
		Name: "list-from-a-dead-apiservice", Args: words("list nodes.metrics.k8s.io"), Refused: words("get --raw " + DeadAPI),
		Cause: Finding{"aggregated-read", stage.Aggregation, "v1beta1.metrics.k8s.io"}, Stage: then(start, DeadAPIService),
	},

	{
		Name: "logs-pass", Core: true, Args: logsOfWeb, Passes: logsOfWeb, Stage: kubeletTaking(0),
		Says: []string{"the kubelet of node node-1 answers"}, NeverSays: []string{"a line of log"},
	},
	{Name: "logs-slow", Args: logsOfWeb, Cause: Finding{"kubelet-slow", stage.Network, node}, Stage: kubeletTaking(slow)},
	{
		Name: "logs-from-a-silent-kubelet", Args: logsOfWeb, Fails: impatient(logsOfWeb),
		Cause: Finding{"kubelet-unreachable", stage.Network, node}, Stage: kubeletTaking(time.Hour),
	},
	{
		Name: "logs-from-a-kubelet-without-a-certificate", Args: logsOfWeb, Refused: logsOfWeb,
		Cause: Finding{"kubelet-unreachable", stage.TLS, node}, Stage: podBehind((*lab.Lab).KubeletWithoutCertificate),
	},
	{
		Name: "logs-from-a-kubelet-that-refuses-the-apiserver", Args: logsOfWeb, Refused: logsOfWeb,
		Cause: Finding{"kubelet-unreachable", stage.Authn, node},
		Stage: podBehind(func(l *lab.Lab) string {
			return l.KubeletServing(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "Unauthorized", http.StatusUnauthorized) })
		}),
	},
	{
		Name: "exec-on-a-stopped-kubelet", Core: true, Args: execInWeb, Refused: realExec,
		Cause: Finding{"kubelet-unreachable", stage.Network, node}, Stage: podBehind(func(*lab.Lab) string { return lab.ClosedPort }),
	},
	{
		Name: "exec-forbidden", Args: execInWeb, Refused: realExec, Cause: Finding{"request-refused", stage.Authz, "ana"},
		Stage: then(kubeletTaking(0), developer),
	},
	{
		Name: "exec-behind-a-webhook-without-backend", Args: execInWeb, Refused: realExec,
		Cause: Finding{"webhook-no-backend", stage.Validating, policy},
		Stage: then(kubeletTaking(0), install(only(registration.Connect, missingService, "pods/exec"))),
	},
}

// createMany has the admin create objects.
func createMany(l *lab.Lab, count int, path, object string) {
	admin := l.Caller(l.Client)
	for range count {
		if code := admin.Send(context.Background(), http.MethodPost, path, object); code != http.StatusCreated {
			l.T.Fatalf("lab: a create in %s got %d", path, code)
		}
	}
}
