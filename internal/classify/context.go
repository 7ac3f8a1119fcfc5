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
	apiCall = lazy(`Unable to connect to the server|Error from server|cluster unreachable|:6443\b|port=6443|` +
		`\b10\.(?:96|43|0|100)\.0\.1:443|172\.(?:20|30)\.0\.1:443|kubernetes\.default|` +
		`/apis/[\w.-]+/v\d|/apis?\?timeout=|/apis?"|/version\?timeout=|/openapi/v[23]\b|` +
		`/api/v1(?:\?|/(?:watch|namespaces|nodes|pods|services|endpoints|secrets|configmaps|events|persistentvolume|serviceaccounts))|` +
		`\.eks\.amazonaws\.com|\.azmk8s\.io|\.k8s\.io|[Ff]ailed to (?:list|watch) \*|(?:reflector|leaderelection|memcache)\.go|` +
		`ApiException|KubernetesClientException|[Kk]ubernetes[ ._][a-z]|Kubernetes (?:API|cluster)|\b(?:kube-?|api[ -]?)?apiserver|API server|` +
		`(?:UPGRADE|INSTALLATION) FAILED|dry-run failed|error when \w+ing |Error creating: |Reconciler error|` +
		`" (?:is forbidden|is invalid)|(?:is|are) unauthorized: Unauthorized`)
	otherCall = lazy(`(?i)pull(?:ing)? (?:and unpack )?image|ErrImagePull|probe failed|probe errored|` +
		`/v2/[^" ]*"|index\.yaml|chart repository|\.git\b|git(?:hub|lab)\.com/[^ ]*(?:info/refs|":)`)
	bareLead = lazy(`(?i)^\W*(?:(?:error|fatal|err)\W+)*(?:(?:dial|read|write) tcp\S*(?: \S+:443)?: (?:connect: |read: )?|` +
		`net/http: |tls: failed to verify certificate: |rpc error: code = \w+ desc = )?$`)
)

// aboutKubernetes reports whether a wording that any program may use concerns the Kubernetes API
// here: the line names that API, or is nothing but the error.
func aboutKubernetes(line string, at int) bool {
	const longestLead = 120
	if at <= longestLead && bareLead().MatchString(line[:at]) {
		return true
	}
	around := line[max(at-reach, 0):min(at+reach, len(line))]
	return apiCall().MatchString(around) && !otherCall().MatchString(around)
}

var (
	objectBefore    = lazy(`(?P<resource>[A-Za-z][\w.-]*) "(?P<name>[^"]*)"(?: is (?:forbidden|invalid):[ :]*| )?$`)
	namespaceNearby = lazy(`(?:[Nn]amespace"?[:=]? ?"|/namespaces/)(?P<namespace>[a-z0-9][a-z0-9-]*)["/]`)
)

// values are the captures, with the object and namespace that the message names, made safe to print.
func (m match) values() values {
	const longestObject = 400
	found := values{}
	found.keep(objectBefore(), objectBefore().FindStringSubmatch(m.message[max(m.start-longestObject, 0):m.start]))
	if strings.Contains(m.message, "amespace") {
		found.keep(namespaceNearby(), namespaceNearby().FindStringSubmatch(m.message))
	}
	for key, value := range m.captures {
		found[key] = value
	}
	for key, value := range found {
		found[key] = printable(key, value, m.message)
	}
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
