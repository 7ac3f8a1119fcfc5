package classify

import (
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

func schemaRules() []rule {
	schema := stages{stage.Schema}
	const field = `(?:\* |\[)?(?P<field>[\w.\[\]/<>-]+): `
	const listConverters = "kubectl get crd -o custom-columns=NAME:.metadata.name,CONVERTER:.spec.conversion.webhook.clientConfig.service.name"
	const unknownMeaning = "It is misspelt, wrongly indented, or newer than this cluster's API or CRD."
	mediaType := rule{
		cues: []string{"the body of the request was in an unknown format"}, kind: Undecodable, stages: schema, traits: refusal,
		summary: "the server does not take the request's content type", next: []string{listResources},
		meaning:  "Set the Content-Type of the patch to one that it accepts. Custom resources take no strategic merge patch.",
		variants: []rule{{near: `(?P<detail>accepted media types include: [\w/+.-]+(?:, application/[\w+.-]+)*)`}},
	}
	bareMediaType := mediaType.on(statusCues(415, "UnsupportedMediaType", "Unsupported Media Type")...)
	bareMediaType.traits |= vague | common
	return []rule{
		mediaType, bareMediaType,
		{
			cues: []string{"is invalid"}, then: `: *|$`,
			near: `" is invalid:(?: *$| +(?:\* |\[)?[\w.\[\]/<>-]*: )|The [A-Z]\w+ "[^"]*" is invalid|is invalid: (?:\* |\[)?(?:spec|metadata|` +
				`patch|data)[.:\[]`,
			kind: Invalid, stages: schema, traits: refusal,
			summary: "{object} fails validation[ at {field}]",
			meaning: "The object breaks a rule of its API or CRD. If the manifest does not have that value, a mutating webhook put it there.",
			next:    []string{"kubectl explain {type} --recursive"},
			variants: []rule{
				{
					then: `\[?metadata\.resourceVersion: .*must be specified for an update`, kind: VersionMisused, stages: stages{stage.Concurrency},
					summary: "the update of {object} carries no resourceVersion",
					meaning: "Read the object before updating it. With kubectl apply, a resourceVersion has crept into the last-applied annotation.",
				}, {
					then: `\[?metadata\.annotations: Too long`, summary: "the annotations of {object} exceed 256 KiB",
					meaning: "Client-side apply copies the whole object into an annotation. Use server-side apply.",
				}, {
					then: `patch: Invalid value: .*unknown field <field>`, kind: UnknownField, summary: "the patch has the unknown field {field}",
					meaning: unknownMeaning,
				}, {
					then: `patch: Invalid value: `, kind: Undecodable, summary: "the patched object cannot be decoded",
					meaning: "The patch gives some field a value of the wrong type.",
				}, {
					then: field + `.*(?:immutable|updates to \w+ spec for fields other than|updates may not change fields|may not change once set|` +
						`cannot change roleRef)`,
					summary: "{field} of {object} cannot be changed", traits: immutable,
					meaning: "The field is immutable: keep its old value, or delete the object and create it again.",
				},
				{
					then:    field + `.*?(?P<detail>must be less than or equal to \S+ limit)`,
					meaning: "The request is above the limit. If the manifest sets no limit, a LimitRange added its default: set one, or raise that.",
					next:    []string{"kubectl get limitranges -A -o yaml"},
				}, {
					then: `\[?status\.storedVersions`, summary: "{object} drops a version in which objects may still be stored",
					meaning: "Keep that version in spec.versions until every object is rewritten, and it is gone from status.storedVersions.",
				}, {
					then: `\[?(?:data|\[\]): Too long`, summary: "the data of {object} exceed 1 MiB",
					meaning: "Split it, or keep it elsewhere. For Helm, the release holds the whole chart: add a .helmignore.",
				},
				{
					then: field + `Invalid value: .*?(?P<detail>provided (?:port|IP) is already allocated|[Tt]he range of valid (?:ports|` +
						`IPs) is [\w./:-]+)`,
				},
				// The rejected value is never captured, and the reason only if it is one that does not repeat it.
				{
					then: field + `(?:Invalid|Unsupported) value: (?:"[^"]*"|[\w.-]+): (?P<detail>supported values: .*|(?:must|may not|should|` +
						`a [\w -]+ must|[\w.]+ in body) [^"]*)`,
				},
				{then: field + `(?P<detail>(?:Required value|Forbidden|Too long|Too many)[^"]*)`},
				{then: field},
			},
		}, {
			cues: []string{"cannot be handled as a "}, then: `(?P<resource>\w+): `,
			kind: Undecodable, stages: schema, traits: refusal,
			summary: "the {resource} cannot be decoded[ at {field}]",
			meaning: "Some field has the wrong type: often a number or boolean that needs quotes, or a Secret's data that is not base64.",
			next:    []string{"kubectl explain {type} --recursive"},
			variants: []rule{
				{
					then: `strict decoding error: (?:unknown|duplicate) field <field>`, kind: UnknownField,
					summary: "the {resource} has the unknown or repeated field {field}", meaning: unknownMeaning,
				},
				{then: `json: cannot unmarshal .*? into Go struct field (?P<field>[\w.]+)`},
			},
		}, {
			cues: []string{"strict decoding error: ", "Warning: "}, then: `(?:unknown|duplicate) field <field>`,
			kind: UnknownField, stages: schema, traits: refusal, summary: "the object has the unknown or repeated field {field}",
			meaning: unknownMeaning, next: []string{listResources},
		}, {
			cues: []string{
				"failed to create typed patch object", "failed to create typed live object", "failed to convert new object",
			},
			kind: Undecodable, stages: schema, traits: refusal,
			summary: "the applied object does not fit its schema[ at {field}]",
			meaning: "Server-side apply met a wrong type or a repeated list key. The code is 500, but the manifest is at fault.",
			next:    []string{listResources},
			variants: []rule{
				{
					then: `.*? (?P<field>\.[^\s:]+): field not declared in schema`, kind: UnknownField,
					summary: "the applied object has the unknown field {field}", meaning: unknownMeaning,
				},
				{then: `.*? (?P<field>\.[^\s:]+): `},
			},
		}, {
			cues: []string{"error validating data: "},
			then: `\[?(?:ValidationError\((?P<field>[^)]*)\)|apiVersion not set|kind not set|found invalid field|invalid object|` +
				`unknown object type)`,
			kind: Invalid, stages: schema, traits: refusal, summary: "the manifest does not fit the cluster's schema[ at {field}]",
			meaning: "The client checked it against the server's OpenAPI, and sent nothing. A field is unknown, missing or of the wrong type.",
			next:    []string{listResources},
		}, {
			cues: []string{
				"the object provided is unrecognized", "the API version in the data (", "does not match the name on the URL",
				"metadata.managedFields must be nil",
				"error decoding patch: ", "error strict decoding patch: ", "error decoding YAML: ", "does not match the namespace sent on the request",
				"Object 'Kind' is missing in", "is required for apply patch", "into Go value of type jsonpatch.Patch",
			},
			kind: Undecodable, stages: schema, traits: refusal, summary: "the request's body is malformed, or does not match its URL",
			meaning: "Its apiVersion, kind, name, namespace or content type is wrong, or an applied object still carries managedFields.",
			next:    []string{listResources},
		}, {
			cues: []string{"request to convert CR "}, then: `(?:from|to) an invalid group/version: (?P<version>[\w./-]*\w)`,
			kind: StoredVersionRemoved, stages: schema,
			summary: "an object is stored in, or managed through, {version}, which its CRD no longer has",
			meaning: "One such object fails every list. Put that version back in the CRD, rewrite or delete the old objects, then drop it.",
			next:    []string{"kubectl get crd -o custom-columns=NAME:.metadata.name,VERSIONS:.spec.versions..name,STORED:.status.storedVersions"},
		}, {
			cues: []string{"Internal error occurred: error resolving resource"}, kind: BrokenCRD, stages: schema,
			summary: "the apiserver cannot serve a custom resource from its CRD",
			meaning: "Usually the CRD's conversion webhook has a caBundle that is no certificate. The apiserver's log has the reason.",
			next:    []string{listConverters},
		}, {
			cues: []string{"unable to retrieve the complete list of server APIs: "},
			then: `(?P<version>[a-z0-9.-]+/v\w+): (?:the server could not find the requested resource|no matches for)`,
			kind: UnknownAPI, stages: stages{stage.Schema, stage.Aggregation}, traits: refusal, summary: "the cluster does not serve {version}",
			meaning: "Usually its CRDs are not installed, or lack that version. Otherwise the server behind its APIService does not serve it.",
			next:    []string{"kubectl api-versions", listAPIService},
		}, {
			cues: []string{"only the following media types are accepted"}, then: `: (?P<detail>[\w/+.;=-]+(?:, application/[\w+.;=-]+)*)`,
			kind: Undecodable, stages: schema, traits: refusal, summary: "the server cannot answer in the format that the client accepts",
			meaning: "Set the Accept header to one of these. Custom resources have no protobuf.", next: []string{listResources},
		}, {
			cues: []string{"field label not supported"}, kind: Invalid, stages: schema, traits: refusal,
			summary: "the field selector names a field that this kind cannot be selected by",
			meaning: "Only metadata.name, metadata.namespace and a few fields of each kind can. Use a label, or filter in the client.",
			next:    []string{listResources},
		}, {
			cues: []string{"unable to parse requirement"}, kind: Invalid, stages: stages{stage.Client, stage.Schema}, traits: refusal,
			summary: "the label selector is malformed", next: []string{listResources},
			meaning: "A key or value has a character that labels may not have, or is too long.",
		}, {
			cues: []string{"no new finalizers can be added if the object is being deleted"}, kind: Invalid, stages: schema, traits: refusal,
			summary: "a finalizer cannot be added to an object that is being deleted", next: []string{listResources},
			meaning: "The controller acted on an old copy, or does not check deletionTimestamp first. RBAC is not involved.",
		}, {
			cues: []string{"error converting YAML to JSON"}, kind: Undecodable, stages: stages{stage.Client, stage.Schema}, traits: refusal,
			summary: "the manifest is not valid YAML",
			meaning: "Usually the client failed to parse it, and sent nothing. Check its indentation and quotes.",
		}, {
			cues: []string{"no matches for kind "}, then: `<kind> in (?:version|group) <version>`,
			kind: UnknownAPI, stages: schema, traits: refusal, summary: "the cluster does not serve {kind} in {version}",
			meaning: "That API version was removed, or its CRD is not installed yet. Helm also fails on removed versions in the previous release.",
			next:    []string{listResources, "kubectl api-versions"},
		}, {
			cues: []string{"API did not recognize GroupVersionKind"}, kind: UnknownAPI, stages: schema, traits: refusal,
			summary: "the cluster does not serve the manifest's kind[, {kind} in {version}]", next: []string{listResources},
			meaning: "Terraform's kubernetes_manifest looks the kind up while it plans, so the same run cannot install the CRD. " +
				"Apply the CRD first.",
			variants: []rule{{then: `.*no matches for kind <kind> in (?:version|group) <version>`}},
		}, {
			cues: []string{
				"The Kubernetes API could not find ", "Failed to find exact match for ",
			},
			kind: UnknownAPI, stages: schema, traits: refusal, summary: "the cluster does not serve that kind",
			meaning: "Its CRD is not installed yet, or its API version was removed.", next: []string{listResources},
		}, {
			cues: []string{"create not allowed while custom resource definition is terminating"},
			kind: UnknownAPI, stages: schema, traits: refusal, summary: "the CRD of that kind is being deleted",
			meaning: "It waits for its objects to go, and usually their finalizers hold them. " +
				"Find the CRD, and diagnose its delete to see what holds it. It can be installed again once it is gone.",
			next: []string{"kubectl get customresourcedefinitions -o custom-columns=NAME:.metadata.name,DELETED:.metadata.deletionTimestamp"},
		}, {
			cues: []string{": field is immutable"}, near: `(?P<field>(?:spec|metadata|data|type)[\w.\[\]]*): (?:Invalid value: .*)?field is immutable`,
			kind: Invalid, stages: schema, traits: refusal | immutable | vague, summary: "{field} is immutable",
			meaning: "Keep its old value, or delete the object and create it again. Flux does that with force: true.",
		}, {
			cues: []string{"failed to allocate a serviceIP", "failed to allocate a nodePort"}, kind: Invalid,
			stages:  stages{stage.Schema, stage.Etcd},
			summary: "no address or port could be allocated for the Service",
			meaning: "The range is full, or the allocator cannot reach etcd. It runs just before validation.",
			next:    []string{command.ListServices},
		}, {
			cues: []string{
				"the server doesn't have a resource type", "the server does not allow this method on the requested resource",
				"the server could not find the requested resource",
			},
			kind: UnknownAPI, stages: stages{stage.Schema, stage.Aggregation}, traits: refusal | vague,
			summary: "the cluster does not serve that resource",
			meaning: "Its API version was removed, its CRD is not installed, or the APIService behind it is missing.",
			next:    []string{listAPIService, listResources},
			variants: []rule{{
				near: `\((?:put|patch) (?P<resource>[a-z]+\.[\w.-]+) `, stages: schema,
				summary: "the cluster does not serve the part of {resource} that was written",
				meaning: "If the client was updating its status, the CRD declares no status subresource. Otherwise the CRD or the object is missing.",
				next:    []string{"kubectl get crd {resource} -o custom-columns=SUBRESOURCES:.spec.versions..subresources"},
			}, {
				then: ` "(?:pods?|nodes?|namespaces?|services?|secrets?|configmaps?)"`, stages: stages{stage.Network, stage.Authn},
				summary: "discovery found not even the core resources",
				meaning: "Every cluster serves them, so the address is not an apiserver's, or discovery was refused.", next: []string{diagnose},
			}},
		}, {
			cues: []string{"is deprecated in v1."}, near: `(?P<version>\S+) (?P<kind>\w+) is deprecated in v1\.\d+\+`,
			kind: DeprecatedAPI, stages: schema, traits: refusal, summary: "{kind} in {version} is deprecated",
			meaning: "This is only a warning: the request passed, and will fail once that version is removed.", next: []string{listResources},
		}, {
			cues: []string{"Request entity too large: limit is"}, kind: BodyTooLarge, stages: schema, traits: refusal,
			summary: "the request's body is over the apiserver's limit",
			meaning: "The limit is 3 MiB, and etcd's is lower still. For Helm, the release holds the whole chart: add a .helmignore.",
		}, {
			cues: []string{"Request Entity Too Large", "the server responded with the status code 413"},
			kind: BodyTooLarge, stages: stages{stage.Network, stage.Schema}, traits: refusal | vague | common,
			summary: "the request was refused with 413, as too large",
			meaning: "The apiserver names its limit when it refuses, so this is probably a proxy before it.",
		}, {
			cues: []string{"conversion webhook for "}, then: `(?P<group>[^/\s]+)/\w+, Kind=(?P<kind>\w+) (?:failed|returned)` + serviceURL,
			kind: ConversionWebhook, stages: schema, culprit: "{kind}.{group}",
			summary: "the conversion webhook for {kind}.{group} failed",
			meaning: "Reads, writes and garbage collection of that kind fail until the webhook in its CRD works. It is not an admission webhook.",
			next:    []string{showEndpoints, listConverters},
		},
	}
}
