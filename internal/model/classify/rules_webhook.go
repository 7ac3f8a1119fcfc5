package classify

const (
	listWebhooks = "kubectl get mutatingwebhookconfigurations,validatingwebhookconfigurations " +
		"-o custom-columns=KIND:.kind,NAME:.metadata.name,WEBHOOKS:.webhooks..name"
	// serviceURL captures the Service that a webhook's URL names, if it names one.
	serviceURL    = `(?:.{0,40}?Post "?https://(?P<service>[a-z0-9-]+)\.(?P<serviceNamespace>[a-z0-9-]+)\.svc\b[^/\s"]*(?P<path>/[\w/-]*)?)?`
	showEndpoints = "kubectl -n {serviceNamespace} get endpointslices -l kubernetes.io/service-name={service}"
	showBackends  = "kubectl -n {serviceNamespace} get pods -o wide"
)

func webhookRules() []rule {
	return []rule{
		{
			cues: []string{"admission webhook ", "Admission webhook "}, then: `<webhook> denied the request(?:: *(?P<detail>.*))?`,
			kind: WebhookDenied, stages: validatingFirst, traits: refusal, summary: "webhook {webhook} denied the request",
			meaning: "The webhook is up and said no: change the object, or ask the webhook's owner.", next: []string{listWebhooks},
		}, {
			cues: []string{"admission webhook "}, then: `<webhook> does not support dry run`,
			kind: WebhookNoDryRun, stages: eitherPhase, summary: "webhook {webhook} does not support dry runs",
			meaning: "Its sideEffects is not None or NoneOnDryRun, so every dry run that it matches is refused. The real write may pass.",
			next:    []string{listWebhooks},
		}, {
			cues: []string{"Failed calling webhook, failing open "}, then: `<webhook>`,
			kind: WebhookFailedOpen, stages: eitherPhase, summary: "webhook {webhook} failed and was skipped",
			meaning: "Its failurePolicy is Ignore, so requests wait for it and then pass unchecked.", next: []string{listWebhooks, diagnoseWindow},
		}, {
			cues: []string{"failed calling webhook ", "failed calling admission webhook ", "Failed calling webhook "},
			then: `<webhook>` + serviceURL,
			kind: WebhookFailed, stages: eitherPhase, summary: "the call to webhook {webhook} failed",
			meaning:  "The webhook gave no verdict, and its failurePolicy is Fail, so every request that it matches is refused.",
			next:     []string{listWebhooks, showEndpoints, showBackends},
			variants: webhookCallFailures(),
		}, {
			cues: []string{"admission webhook "}, then: `<webhook> attempted to modify the object`,
			kind: WebhookBadPatch, stages: mutatingPhase,
			summary: "webhook {webhook} patched a request that has no object",
			meaning: "It returns a patch for a DELETE or CONNECT, which is a bug in the webhook or in its rules.", next: []string{listWebhooks},
		}, {
			cues: []string{"Internal error occurred: "},
			then: `(?:jsonpatch )?(?:add|remove|replace|move|copy|test) operation (?:does not apply|for path)|error in \w+ for path|` +
				`Unable to access invalid index|doc is missing (?:path|key)|[Uu]nexpected kind: |testing value \S+ failed|` +
				`unsupported patch type|json: cannot unmarshal|invalid character |v1\.\w+\.\w+: `,
			kind: WebhookBadPatch, stages: mutatingPhase,
			summary: "a mutating webhook returned a patch that does not fit the object",
			meaning: "The message does not name the webhook, and failurePolicy Ignore does not help. " +
				"Usually the patch adds to a map or list that this object lacks.",
			next: []string{"kubectl get mutatingwebhookconfigurations", diagnose},
		}, {
			cues: []string{"admission plugin "}, then: `<plugin> failed to complete (?:mutation|validation) in`,
			kind: WebhookTimeout, stages: validatingPhase, culprit: "{plugin}", summary: "admission plugin {plugin} did not finish in time",
			meaning:  "OpenShift gives each plugin 13 seconds. Usually a webhook with a longer timeout hangs.",
			variants: []rule{{near: `failed to complete mutation in`, stages: mutatingPhase}},
		}, {
			cues: []string{"is forbidden: "}, then: `\[?(?:expression '.*' resulted in error|compilation error: |failed matchConditions)`,
			kind: MatchConditionError, stages: eitherPhase,
			summary: "a webhook's matchCondition could not be evaluated for {object}",
			meaning: "The message does not name the webhook. Its CEL expression usually reads a field that this object lacks.",
			next:    []string{listWebhooks + ",CONDITIONS:.webhooks..expression"},
		}, {
			cues: []string{"not yet ready to handle request"},
			kind: AdmissionNotReady, stages: eitherPhase,
			summary: "an admission plugin has not yet loaded its configuration",
			meaning: "The apiserver has just started, or cannot fill its own caches. It passes in seconds unless etcd is failing.",
			next:    []string{readyz},
		},
	}
}

// WebhookTroubles complete "webhook X ..." for each kind below, in the present tense of a fault that a check has just seen.
var WebhookTroubles = map[Kind]string{
	WebhookTimeout:     "times out",
	WebhookUnreachable: "cannot be reached",
	WebhookNoService:   "points at a Service that does not exist",
	WebhookNoEndpoints: "has no ready endpoints",
	WebhookCertificate: "has a certificate that its caBundle does not accept",
	WebhookBadResponse: "answers with an error",
	WebhookFailed:      "cannot be called",
}

// A bad response comes first, because it can quote whatever the webhook wrote.
func webhookCallFailures() []rule {
	return []rule{
		{
			then: `: (?:failed to call webhook: )?(?:received invalid webhook response|an error on the server|the server (?:could not find|` +
				`rejected|responded|` +
				`is currently|has |does not allow|was unable)|expected (?:webhook )?response|[Ww]ebhook response was absent|` +
				`(?:validating )?webhook (?:returned|may not return)|couldn't get version/kind|` +
				`converting |Object 'Kind' is missing|no kind |json: |invalid character|0-length response|serializer for|unknown\b)`,
			kind: WebhookBadResponse, summary: "webhook {webhook} gave an answer that is not a valid AdmissionReview",
			meaning: "Something answered, but wrongly: the path in its configuration is stale, the handler crashed, or a proxy answered for it.",
		}, {
			// Before 1.34, an apiserver that routes to endpoints itself says the second.
			then: `.*?(?:no endpoints available for service <service>|endpoints <service> not found)`, kind: WebhookNoEndpoints,
			summary: "webhook {webhook} has no ready pod behind Service [{serviceNamespace}/]{service}",
			meaning: "Its pods are down, not ready or scaled to zero. If it matches its own pods, they cannot come back until it is relaxed.",
		}, {
			then: `.*?services? <service> not found`, kind: WebhookNoService,
			summary: "webhook {webhook} points at Service [{serviceNamespace}/]{service}, which does not exist",
			meaning: "Usually its configuration was left behind by an uninstall, or was applied before the Service.",
			next:    []string{listWebhooks, "kubectl -n {serviceNamespace} get services"},
		}, {
			then: `.*?no service port (?P<port>\d+) found for service <service>`, kind: WebhookNoService,
			summary: "webhook {webhook} points at port {port}, which Service [{serviceNamespace}/]{service} does not have",
			meaning: "The port in its configuration is the Service's, not the container's.",
			next:    []string{listWebhooks, "kubectl -n {serviceNamespace} get service {service}"},
		}, {
			then: `.*?x509: certificate has expired`, kind: WebhookCertificate,
			summary: "the certificate of webhook {webhook} has expired or is not yet valid",
			meaning: "This is the webhook's own certificate, not the apiserver's. Renew it, and restart the webhook if it does not reload.",
		}, {
			then: `.*?(?:x509: |tls: |unable to load root certificates|server gave HTTP response to HTTPS)`, kind: WebhookCertificate,
			summary: "the apiserver cannot set up TLS with webhook {webhook}",
			meaning: "Usually the caBundle in its configuration does not match its certificate, or the certificate lacks the Service's name. " +
				"Your own TLS is fine.",
		}, {
			then: `.*?(?:no such host|server misbehaving|no route to host|network is unreachable|connection refused|connection reset|` +
				`: (?:unexpected )?EOF|broken pipe|connection lost)`,
			kind: WebhookUnreachable, summary: "the apiserver cannot reach webhook {webhook}",
			meaning: "Its pod is restarting or listens on another port, or the control plane has no route to it.",
		}, {
			then: `.*?(?:No agent available|Address is not allowed|error dialing backend|proxy error from|Bad Gateway|Service Unavailable|` +
				`dial timeout, backstop)`,
			kind: WebhookUnreachable, summary: "the control plane's tunnel or proxy cannot reach webhook {webhook}",
			meaning: "Check the konnectivity agents on GKE and AKS. " +
				"On EKS, pods on an overlay network are out of reach unless they use hostNetwork.",
			next: []string{listWebhooks, listSystemPods, showEndpoints},
		}, {
			then:    `.*?(?:deadline exceeded|Client\.Timeout|i/o timeout|handshake timeout|timed out|request canceled|Timeout: )`,
			kind:    WebhookTimeout,
			summary: "webhook {webhook} did not answer in time",
			meaning: "It is overloaded, or a firewall, security group or NetworkPolicy drops traffic from the control plane to its port.",
		},
	}
}
