package classify

import "strings"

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
	for _, words := range beforeName {
		if strings.HasSuffix(message[:open], words) {
			return true
		}
	}
	for _, words := range afterName {
		if strings.HasPrefix(message[at+length+1:], words) {
			return true
		}
	}
	return false
}

var (
	// apiCall is proof: an API path or address, or words that only Kubernetes clients print.
	apiCall = lazy(`Unable to connect to the server|[Ee]rror (?:from|on the) server|cluster unreachable|:6443\b|port=6443|` +
		`\b(?:10\.(?:96|43|0|100)|172\.(?:20|30))\.0\.1(?::443|', port)|kubernetes\.default|\.eks\.amazonaws\.com|\.azmk8s\.io|` +
		`/apis/[\w.-]+/v\d|/(?:apis?|version)\?timeout=|/apis"|/openapi/v[23]\b|` +
		`/api/v1(?:\?|/(?:watch|namespaces|nodes|pods|services|endpoints|secrets|configmaps|events|persistentvolume|serviceaccounts))|` +
		`[Ff]ailed to (?:list|watch) \*|(?:reflector|leaderelection|memcache)\.go|server API group list|KubernetesClientException|` +
		`\b[a-z.]+s(?:\.[a-z0-9.-]+)?(?: "[^"]*")? is forbidden: |"kind": ?"Status"|kind: Status|is unauthorized: Unauthorized`)
	// kubernetesTool is a hint: such a program also talks to registries, clouds and databases.
	kubernetesTool = lazy(`\.k8s\.io|ApiException|ApiError|ErrorResponse \{|kube::|(?i:kubernetes|kubectl|\b(?:kube-?)?api[ -]?server)|` +
		`(?:UPGRADE|INSTALLATION) FAILED|dry-run failed|error when \w+ing |Error creating: |Reconciler error`)
	// otherCall outweighs even proof, and otherPeer a hint.
	otherCall = lazy(`(?i)pull(?:ing)? (?:and unpack )?image|ErrImagePull|probe (?:failed|errored)`)
	otherPeer = lazy(`(?:https?|oci)://[^/\s"]+/|chart repository|failed to download "|lookup \S+|dial tcp \S+:(?:\d\d|\d{1,2}(?:[0-35-9]\d\d|4[0-35-9]\d|44[0-24-9]))\b`)
	bareLead  = lazy(`(?i)^\W*(?:(?:error|fatal|err|message)\W+)*(?:(?:dial|read|write) tcp\S*(?: \S+443)?: (?:connect: |read: )?|` +
		`net/http: |tls: failed to verify certificate: |rpc error: code = \w+ desc = |[\w.]+SSLHandshakeException: )?$`)
)

// aboutKubernetes reports whether a wording that any program may use concerns the Kubernetes API
// here: the line names that API, or is nothing but the error.
func aboutKubernetes(line string, at int) bool {
	const longestLead = 120
	if at <= longestLead && bareLead().MatchString(line[:at]) {
		return true
	}
	around := line[max(at-reach, 0):min(at+reach, len(line))]
	if apiCall().MatchString(around) {
		return !otherCall().MatchString(around)
	}
	return kubernetesTool().MatchString(around) && !otherCall().MatchString(around) && !otherPeer().MatchString(around)
}

var (
	namespaceNearby = lazy(`^amespace(?:"?[:=]? ?"|s/)(?P<namespace>[a-z0-9][a-z0-9-]*)["/]`)
	fileNearby      = lazy(`error when (?:creating|patching|replacing) "(?P<file>[^"]+\.(?:ya?ml|json))"`)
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
	for key, value := range m.captures {
		found[key] = value
	}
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
