package classify

import (
	"maps"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

var (
	beforeName = []string{
		"error when creating ", "error when deleting ", "error when patching ", "error when replacing ",
		"error validating ", "unable to recognize ", "cannot patch ", "from server for: ", "for: ", "Name: ", "User ",
	}
	afterName = []string{
		" is forbidden", " is invalid", " not found", " already exists", " with kind ", " in namespace ",
		" created", " configured", " unchanged", " deleted", ": the object has been modified",
	}
)

// insideName reports whether that place lies in the quoted name of an object, file or user.
func insideName(message string, at int) bool {
	open := strings.LastIndexByte(message[:at], '"')
	length := strings.IndexByte(message[at:], '"')
	if open < 0 || length < 0 || open > 0 && message[open-1] != ' ' {
		return false
	}
	before, after := message[:open], message[at+length+1:]
	return slices.ContainsFunc(beforeName, func(words string) bool { return strings.HasSuffix(before, words) }) ||
		slices.ContainsFunc(afterName, func(words string) bool { return strings.HasPrefix(after, words) })
}

var (
	// apiWords are proof: the API's addresses, and what only Kubernetes clients print. So are apiPath and forbiddenResource.
	apiWords = []string{
		"Unable to connect to the server", "Error from server", "unable to upgrade connection",
		"an error on the server", "cluster unreachable", "server API group list",
		"ailed to list *", "ailed to watch *", "reflector.go", "leaderelection.go", "memcache.go", "KubernetesClientException",
		"k8s.Autorest", "Kubeclient::", "KubeException", "/k8s/clusters/",
		`"kind":"Status"`, `"kind": "Status"`, "kind: Status", "is unauthorized: Unauthorized", "/version?timeout=", "/openapi/v2", "/openapi/v3",
		":6443", "port=6443", "kubernetes.default", ".eks.amazonaws.com", ".azmk8s.io",
		"10.96.0.1:443", "10.43.0.1:443", "10.0.0.1:443", "10.100.0.1:443", "172.20.0.1:443", "172.30.0.1:443", ".0.1', port=443",
	}
	apiPath = text.Lazy(`/api(?:s/[\w.-]+/v\d|s?\?timeout=|s"|/v1(?:\?|/(?:watch|namespaces|nodes|pods|services|endpoints|` +
		`secrets|configmaps|events|persistentvolume|serviceaccounts)))`)
	forbiddenResource = text.Lazy(`\b[a-z.]+s(?:\.[a-z0-9.-]+)?(?: "[^"]*")? is forbidden: `)
	// toolWords, in lower case, are a hint: such a program also talks to registries, clouds and databases.
	toolWords = []string{
		"kubernetes", "kubectl", "apiserver", "api-server", "api server", ".k8s.io", "apiexception", "apierror", "errorresponse {", "kube::",
		"upgrade failed", "installation failed", "dry-run failed", "error when ", "error creating: ", "reconciler error",
		"operation returned an invalid status code", "httperror: http request failed", "http-code: ", "kopf", "pykube", "kr8s", "lightkube",
		"kubeconfig", "failed to sync cluster", "helm upgrade failed", "helm install failed", "at k8s.",
		"hypererror(", "kube_client", "kubeclient", "watchfailed(", "i.f.k.c.", "ensure lease exists", "updating node status",
	}
	// otherCall outweighs even proof, and otherPeer a hint.
	otherCall = text.Lazy(`(?i)pull(?:ing)? (?:and unpack )?image|ErrImagePull|probe (?:failed|errored)`)
	otherPeer = text.Lazy(`(?:https?|oci)://[^/\s"]+/|chart repository|failed to download "|lookup \S+|` +
		`dial tcp \S+:(?:\d\d|\d{1,2}(?:[0-35-9]\d\d|4[0-35-9]\d|44[0-24-9]))\b`)
	bareLead = text.Lazy(`(?i)^\W*(?:(?:error|fatal|err|message)\W+)*(?:(?:dial|read|write) tcp\S*(?: \S+443)?: (?:connect: |read: )?|` +
		`failed to (?:create|patch|update) (?:configmap|secret|namespace|serviceaccount|deployment|job|cronjob|service|` +
		`ingress|quota|token|(?:cluster)?role(?:binding)?)\b[^:]*: |` +
		`net/http: |tls: failed to verify certificate: |rpc error: code = \w+ desc = |[\w.]+SSLHandshakeException: )?$`)
)

// topic tells what a line is about, and remembers the answer for the cues nearby.
type topic struct {
	line       string
	knownUntil int
	kubernetes bool
}

// isKubernetes reports whether a wording that any program may use concerns the Kubernetes API
// here: the line names that API, or is nothing but the error.
func (s *topic) isKubernetes(at int) bool {
	const longestLead = 120
	if at <= longestLead && bareLead().MatchString(s.line[:at]) {
		return true
	}
	if at >= s.knownUntil {
		s.knownUntil = min(at+searchRadius, len(s.line))
		s.kubernetes = namesKubernetes(s.line[max(at-searchRadius, 0):s.knownUntil])
	}
	return s.kubernetes
}

func namesKubernetes(around string) bool {
	proof := text.ContainsAny(around, apiWords...) || apiPath().MatchString(around) ||
		strings.Contains(around, " is forbidden: ") && forbiddenResource().MatchString(around)
	likely := proof || text.ContainsAny(strings.ToLower(around), toolWords...) && !otherPeer().MatchString(around)
	return likely && !otherCall().MatchString(around)
}

var (
	namespaceNearby = text.Lazy(`^amespace(?:"?[:=]? ?"|s/)(?P<namespace>[a-z0-9][a-z0-9-]*)["/]`)
	fileNearby      = text.Lazy(`error when (?:creating|patching|replacing) "(?P<file>[^"]+\.(?:ya?ml|json))"`)
)

// objectBefore reads `pods "web" is forbidden: ` and the like from the end of what precedes a wording.
func objectBefore(lead string) (resource, name string) {
	lead = strings.TrimRight(lead, ": ")
	lead = strings.TrimSuffix(strings.TrimSuffix(lead, " is forbidden"), " is invalid")
	lead, quoted := strings.CutSuffix(lead, `"`)
	open := strings.LastIndex(lead, ` "`)
	if !quoted || open < 0 {
		return "", ""
	}
	start := open
	for start > 0 && (isWordByte(lead[start-1]) || lead[start-1] == '.') {
		start--
	}
	if resource = lead[start:open]; strings.HasSuffix(resource, "ing") && resource[0] >= 'a' {
		// As in `error when creating "app.yaml"`.
		return "", ""
	}
	return resource, lead[open+len(` "`):]
}

// values are the captures, with the object, namespace and file that the message names, made safe to print.
func (m match) values() values {
	found := values{}
	found["resource"], found["name"] = objectBefore(m.message[:m.start])
	if at := strings.Index(m.message, "amespace"); at >= 0 && m.captures["namespace"] == "" {
		found.keep(namespaceNearby(), namespaceNearby().FindStringSubmatch(m.message[at:]))
	}
	if strings.Contains(m.message[:m.start], "error when ") {
		found.keep(fileNearby(), fileNearby().FindStringSubmatch(m.message[:m.start]))
	}
	maps.Copy(found, m.captures)
	for key, value := range found {
		found[key] = printable(key, value, m.message)
	}
	found["type"], _, _ = strings.Cut(found["resource"], ".")
	switch {
	case found["resource"] == "":
		found["object"] = "the object"
		delete(found, "name")
	case found["name"] == "":
		found["object"] = found["resource"]
	default:
		found["object"] = found["resource"] + ` "` + found["name"] + `"`
	}
	return found
}
