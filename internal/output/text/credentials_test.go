package text

import (
	"strings"
	"testing"
)

func TestWithoutCredentials(t *testing.T) {
	// Each % stands for a value.
	for _, shape := range []string{
		`DB_PASSWORD=% is not allowed`, `env LOG_LEVEL=%, DB_HOST=%`, `--api-key=% in args`, `DB_PASSWORD="%"`, `DB_PASSWORD='%'`,
		`{"name":"ANY","value":"%"}`, `"{\"name\":\"ANY\",\"value\":\"%\"}"`, `{"clientSecret": "%"}`, `{"DB_HOST":"%"}`,
		`[map[name:ANY value:%]]`, `{Name:ANY Value:% ValueFrom:nil}`, `v1.EnvVar{Name:"ANY", Value:"%"}`, "- name: ANY\n  value: %\n",
		`map[token:% user:ana]`, `DB_PASSWORD: %`, `password: %`, `env "DB_PASSWORD" has value %`, `DB_PASSWORD is set to "%"`, `DB_PASSWORD is '%'`,
		`postgres://app:%@db/shop`, `Authorization: Bearer %`,
	} {
		want := strings.ReplaceAll(shape, "%", Redacted)
		if got := WithoutCredentials(strings.ReplaceAll(shape, "%", "hunter2.hunter2-x")); got != want || WithoutCredentials(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	for _, message := range []string{
		`secrets "db" is forbidden: exceeded quota: q, requested: count/secrets=1, used: secrets=3`,
		`spec.password: Required value`, `data[password]: Invalid value: "x"`, `automountServiceAccountToken=false`,
		`getting credentials: exec: executable aws not found`, `invalid bearer token, token: expired`,
		`User "system:serviceaccount:ci:token" cannot get`, `Post "https://token-service:443/check?timeout=5s": EOF`,
		`DB_PASSWORD must come from a Secret`, `(container "web" must set securityContext.capabilities.drop=["ALL"])`,
	} {
		if got := WithoutCredentials(message); got != message {
			t.Errorf("%s became %s", message, got)
		}
	}
}
