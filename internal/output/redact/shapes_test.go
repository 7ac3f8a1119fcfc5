package redact

import (
	"strings"
	"testing"
)

func TestShapes(t *testing.T) {
	// Each % stands for a value.
	for _, shape := range []string{
		`DB_PASSWORD=% is not allowed`, `env LOG_LEVEL=%, DB_HOST=%`, `--api-key=% in args`, `DB_PASSWORD="%"`, `DB_PASSWORD='%'`,
		`{"name":"ANY","value":"%"}`, `"{\"name\":\"ANY\",\"value\":\"%\"}"`, `{"clientSecret": "%"}`, `{"DB_HOST":"%"}`,
		`[map[name:ANY value:%]]`, `{Name:ANY Value:% ValueFrom:nil}`, `v1.EnvVar{Name:"ANY", Value:"%"}`, "- name: ANY\n  value: %\n",
		`map[token:% user:ana]`, `DB_PASSWORD: %`, `password: %`, `env "DB_PASSWORD" has value %`, `DB_PASSWORD is set to "%"`, `DB_PASSWORD is '%'`,
		`postgres://app:%@db/shop`, `Authorization: Bearer %`,
		`MYSQL_PWD=% is inline`, `PGPASSWORD=%`, `PIN=%`, `db_pass=%`, `{"Name":"DB_PASSWORD","Value":"%","ValueFrom":null}`,
		"- \t\t\"Value\": \"%\",\n", `{'name': 'ANY', 'value': '%'}`, `"{\\\"value\\\":\\\"%\\\"}"`, `{"value":"%`,
		`Args:[]string{"--db-password", "%"}`, `run --token % now`, `spec.containers[0].env[1].value: Invalid value: "%": too short`,
		`https://a.test/x?key=%&b=1`, `GET /api/v1/query?access_token=%`, `https://%@git.test/a`, `api_key: % is revoked`,
		`redis://:%@cache`,
	} {
		want := strings.ReplaceAll(shape, "%", Mark)
		if got := Text(strings.ReplaceAll(shape, "%", "hunter2.hunter2-x")); got != want || Text(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	for _, message := range []string{
		`secrets "db" is forbidden: exceeded quota: q, requested: count/secrets=1, used: secrets=3`,
		`spec.password: Required value`, `data[password]: Invalid value: "x"`, `automountServiceAccountToken=false`,
		`getting credentials: exec: executable aws not found`, `invalid bearer token, token: expired`,
		`User "system:serviceaccount:ci:token" cannot get`, `Post "https://token-service:443/check?timeout=5s": EOF`,
		`basic authentication is off`, `webhook policy.clusteroperators failed`, `unknown field "spec.keyJsonValue"`, `subject CN=ana,OU=ops`,
		`User "https://login.test/0f8fad5b-d9cb-469f-a165-70867728950e/#ana" cannot get`, `the --token flag is required`,
		`image "web@sha256:2c26b46b68ffc68ff99b453c1d30413413422d706483bfa0f98a5e886266e7ae" not found`, `ClusterRole secret:reader`,
		`https://0123456789abcdef0123456789.test/validate-v1beta1-clusterresourcesetbinding`, `object.token=="a"`, `pod task-runner-0`,
		`DB_PASSWORD must come from a Secret`, `(container "web" must set securityContext.capabilities.drop=["ALL"])`,
	} {
		if got := Text(message); got != message {
			t.Errorf("%s became %s", message, got)
		}
	}
}

func TestTokensAreKnownWithoutAName(t *testing.T) {
	body := strings.Repeat("Zq7x", 10)
	for _, token := range []string{
		"eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJhIn0." + body, "ghp_" + body, "github_pat_" + body, "glpat-" + body, "xoxb-" + body, "hvs." + body,
		"AKIA" + strings.ToUpper(body[:16]), "AIza" + body[:35], "ya29." + body, "sha256~" + body, "k8s-aws-v1." + body, "sk-proj-" + body,
		"abcdef.0123456789abcdef", "-----BEGIN RSA PRIVATE KEY-----\n" + body + "\n-----END RSA PRIVATE KEY-----", "LS0tLS1CRUdJTi" + body,
	} {
		if got := Text("found " + token + " in the spec"); got != "found "+Mark+" in the spec" || Name(token) != Mark {
			t.Errorf("%s became %s", token, got)
		}
	}
	for message, want := range map[string]string{
		`Post "https://a.test/v1/0f8fad5b-d9cb-469f-a165-70867728950e/x?timeout=5s": EOF`: `Post "https://a.test/v1/[redacted]/x?timeout=5s": EOF`,
		`v1.Secret{Data:map[string][]uint8{"a":[]uint8{0x68, 0x69}}, Type:"Opaque"}`:      `v1.Secret{Data:[redacted], Type:"Opaque"}`,
		`Value: strings.Join({ "ab", - "c", + "d", }, ""), ValueFrom: nil`:                `Value: strings.Join([redacted], ""), ValueFrom: nil`,
	} {
		if got := Text(message); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
