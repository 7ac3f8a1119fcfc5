package manifest

import (
	"strings"
	"testing"

	"github.com/reqpath/kubectl-reqpath/internal/output/redact"
)

func TestChangesHidePrivateValuesAndKeepNames(t *testing.T) {
	for added, want := range map[string]string{
		`containers: [{name: a, env: [{name: DEBUG, value: "1"}]}]`:               `{"env":[{"name":"DEBUG","value":"[redacted]"}],"name":"a"}`,
		`env: [{name: PW, valueFrom: {secretKeyRef: {name: db, key: password}}}]`: `{"name":"PW","valueFrom":{"secretKeyRef":{"key":"password","name":"db"}}}`,
		`volumes: [{name: v, secret: {secretName: db}}]`:                          `{"name":"v","secret":{"secretName":"db"}}`,
		`extraEnv: {DB_NAME: shop}`:                                               `"[redacted]"`,
		`adminPassword: 73914628`:                                                 `"[redacted]"`,
		`credentials: {user: ana}`:                                                `"[redacted]"`,
		`headers: [{name: Authorization, value: x}]`:                              `{"name":"Authorization","value":"[redacted]"}`,
		`args: [--db-password=x]`:                                                 `"--db-password=[redacted]"`,
		`url: "postgres://app:x@db"`:                                              `"postgres://app:[redacted]@db"`,
		`nodeSelector: {env: production}`:                                         `"production"`,
	} {
		sent, stored := parse(t, "{kind: Widget, spec: {}}"), parse(t, "{kind: Widget, spec: {"+added+"}}")
		if changes := Diff(sent, nil, stored, redact.New().For(sent.Object, stored.Object)); len(changes) != 1 || changes[0].Stored != want {
			t.Errorf("%s: got %+v, want %s", added, changes, want)
		}
	}
}

func TestMessagesHidePrivateValuesAndKeepTheirSense(t *testing.T) {
	pod := parse(t, `{kind: Pod, metadata: {name: storefront}, spec: {containers: [{env: [
  {name: DB_PASSWORD, value: "open sesame"}, {name: PIN_TOKEN, value: k9x2}, {name: HOST, value: db.internal},
  {name: APP, value: storefront}, {name: DEBUG, value: "true"}, {name: LEVEL, value: restricted}]}]}}`)
	input := redact.New()
	input.Learn(pod.Object)
	for _, shape := range []string{
		"found <open sesame>, <k9x2> and <db.internal>", "DB_PASSWORD=<open sesame>", "storefront sets hostNetwork=true",
		`pods "storefront" is forbidden: violates PodSecurity "restricted:latest"`,
	} {
		message := strings.NewReplacer("<", "", ">", "").Replace(shape)
		want := strings.NewReplacer("<open sesame>", "[redacted]", "<k9x2>", "[redacted]", "<db.internal>", "[redacted]").Replace(shape)
		if got := input.For(pod.Object).Text(message); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if got := input.For().Text("another object says open sesame"); got != "another object says [redacted]" {
		t.Error(got)
	}
}
