package test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
)

// etcd takes no object over 1.5 MB and the apiserver no empty webhook, so a gateway serves the lists.
func TestAHugeListOfWebhooksIsRefusedClearly(t *testing.T) {
	t.Parallel()
	shared := planes.New(t).Start()
	const wildcard = `{"name": "w.example.com", "sideEffects": "None",
		"rules": [{"operations": ["*"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"]}]}`
	for _, c := range []struct {
		webhook string
		bytes   int
		says    string
	}{
		{wildcard, 30e6, "larger than the limit of 16"},
		{wildcard, 1e6, "more than the limit of 1000 validating webhooks"},
		{"{}", 15e6, "more than the limit of 500000 JSON objects"},
	} {
		t.Run(c.says, func(t *testing.T) {
			l, webhooks := shared.With(t), strings.Repeat(c.webhook+",", c.bytes/(len(c.webhook)+1))
			l.Gateway(l.Client, func(w http.ResponseWriter, r *http.Request) bool {
				huge := strings.HasSuffix(r.URL.Path, "/validatingwebhookconfigurations")
				if huge {
					fmt.Fprintf(w, `{"items": [{"metadata": {"name": "many"}, "webhooks": [%s {}]}]}`, webhooks)
				}
				return huge
			})
			const limited = `ulimit -v 4000000 && exec "$0" diagnose -o json`
			r := finish(t, command(t, l.Kubeconfig(l.Client), "sh", "-c", limited, plugin))
			if limits := decode[diagnose.Report](t, r).Run.Limits; r.code != 0 || !strings.Contains(strings.Join(limits, "\n"), c.says) {
				t.Error(r)
			}
		})
	}
}
