package test

import (
	"context"
	"fmt"
	"html"
	"regexp"
	"strings"
	"testing"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// TestPastedCommands runs suggested changes where something has changed since the report.
func TestPastedCommands(t *testing.T) {
	t.Parallel()
	l := planes.New(t).Start()
	for name, run := range map[string]func(stand){
		"finalizers": testFinalizerPatches, "forced-delete": testForcedDelete, "grant": testGrantToAnOddName, "context": testPinnedContext,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(newStand(t, l, name))
		})
	}
}

// mitigations are the commands of a diagnosis, by culprit.
func (s stand) mitigations(args ...string) map[string]string {
	report, _ := diagnoseJSON(s.t, s.kubeconfig, args...)
	commands := map[string]string{}
	for _, f := range report.Findings {
		for _, m := range f.Mitigations {
			commands[f.Culprit] = m.Command
		}
	}
	return commands
}

func (s stand) paste(line string, works bool) {
	s.t.Helper()
	if r := paste(s.t, s.Lab, s.kubeconfig, line); line == "" || (r.code == 0) != works {
		s.t.Fatalf("want it to work: %v\n%s\n%s", works, line, r)
	}
}

func testFinalizerPatches(s stand) {
	const held = "{apiVersion: v1, kind: ConfigMap, metadata: {name: held, finalizers: [a.test/x, b.test/x, c.test/x]}}"
	left := func() string { return s.kubectl("get", "cm/held", "-o=jsonpath={.metadata.finalizers[*]}").stdout }
	s.apply(held)
	s.must("delete", "cm/held", "--wait=false")
	patches := s.mitigations("delete", "cm/held")
	for _, step := range [][2]string{{"b.test/x", "a.test/x c.test/x"}, {"a.test/x", "c.test/x"}} {
		s.paste(patches[step[0]], true)
		// Pasted again, it takes no other finalizer.
		paste(s.t, s.Lab, s.kubeconfig, patches[step[0]])
		if left() != step[1] {
			s.t.Fatalf("after the patch for %s, these are left: %s", step[0], left())
		}
	}
	s.paste(patches["c.test/x"], true)

	// Neither a live namesake nor one that is terminating in its turn is touched.
	s.apply(held)
	for range 2 {
		for _, patch := range patches {
			s.paste(patch, false)
		}
		s.must("delete", "cm/held", "--wait=false")
	}
	if left() != "a.test/x b.test/x c.test/x" {
		s.t.Errorf("the re-created object is left with %q", left())
	}
}

func testForcedDelete(s stand) {
	s.AddNode("lost", lab.ClosedPort)
	s.LoseNode("lost")
	pod := podOf("nodeName: lost, " + webContainer)
	s.apply(pod)
	s.must("delete", "pod/web", "--wait=false")
	force := s.mitigations("delete", "pod/web")["lost"]
	s.paste(force, true)
	s.must("create", "--validate=false", "-f", s.file(pod))
	s.paste(force, false)
	s.must("get", "pod/web")
}

func testGrantToAnOddName(s stand) {
	const user = `CORP\Ana  O'Lee`
	file, saved := s.file(configMapOf("a", "")), s.File("run-*.json", "")
	grants := s.mitigations("-f", file, "--as", user, "--save", saved)
	if len(grants) != 1 {
		s.t.Fatalf("want one grant: %q", grants)
	}
	for _, grant := range grants {
		for _, format := range []string{"table", "wide", "markdown", "html"} {
			if r := reqpath(s.t, "", "diagnose", "--from", saved, "-o", format); !strings.Contains(html.UnescapeString(r.stdout), grant) {
				s.t.Errorf("-o %s does not show %s:\n%s", format, grant, r)
			}
		}
		s.paste(grant, true)
	}
	s.Eventually("the user is allowed", func(context.Context) bool {
		return s.kubectl("auth", "can-i", "create", "configmaps", "--as", user).code == 0
	})
}

func testPinnedContext(s stand) {
	s.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: held, finalizers: [a.test/x]}}")
	s.must("delete", "cm/held", "--wait=false")
	patch := s.mitigations("delete", "cm/held")["a.test/x"]
	if !regexp.MustCompile(`^kubectl --context=\S+ -n context patch`).MatchString(patch) {
		s.t.Errorf("no context in %s", patch)
	}
	s.must("config", "set-cluster", "other", fmt.Sprint("--server=https://", lab.ClosedPort))
	s.must("config", "set-context", "other", "--cluster=other")
	s.must("config", "use-context", "other")
	s.paste(patch, true)
}
