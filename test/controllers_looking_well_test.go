package test

import (
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

func serviceOf(ports string) string {
	return objectOf("v1", "Service", "{selector: {app: web}, ports: "+ports+"}")
}

func ingressTo(service, port string) string {
	return objectOf("networking.k8s.io/v1", "Ingress", "{defaultBackend: {service: {name: "+service+", port: "+port+"}}}")
}

func writesStatus(object, status string) func(namespace) {
	return func(n namespace) { n.patch("operator", object+"/status", `{"status":`+status+`}`) }
}

func notWorking(culprit, says string) outcome {
	return fails("object-not-working", stage.Watch, culprit, says)
}

const sliceGuard = "slices.example.com"

func denySlices(n namespace) {
	n.Validating(n.only(lab.Webhook{Name: sliceGuard, Resources: []string{"endpointslices.discovery.k8s.io"}, Deny: "frozen"}))
}

var webWithPort = webWorkload("Deployment", "replicas: 2,", "{containers: [{name: app, image: nginx, ports: [{name: web, containerPort: 80}]}]}")

// lookingWellCases are objects whose summary says that they work.
var lookingWellCases = []applied{
	{
		name: "slices-denied", before: denySlices,
		manifest: webWithPort + serviceOf("[{port: 80}]"), settled: [2]string{"events", "FailedToUpdateEndpointSlices"}, ages: true,
		target: "svc/web", named: fails("object-not-working", stage.Validating, sliceGuard, "service/web cannot do its work: webhook"),
		plain: fails("object-not-working", stage.Validating, sliceGuard, "service/web cannot do its work: webhook"),
	},
	{
		name: "slices-written-since", manifest: serviceOf("[{port: 80}]"), settled: twoReady, target: "svc/web", named: quiet("2 of 2 Pods ready"),
		then: func(n namespace) {
			n.await("endpointslices", "addressType")
			n.warn("v1", "Service", "FailedToUpdateEndpointSlices", "etcd was away")
			time.Sleep(1100 * time.Millisecond)
			n.apply(webWithPort)
			// The lab's Pods have no address, so only the loss of its slice makes the controller write one.
			kubectl(n.T.(*testing.T), n.Lab, n.Kubeconfig(n.Client), "delete", "endpointslices", "--all")
			n.await("endpointslices", "addressType")
		},
	},
	{
		name: "port-misnamed", manifest: webWithPort + serviceOf("[{port: 80, targetPort: http}]"), settled: twoReady,
		target: "svc/web", named: fails("workload-held", stage.Watch, "service/web", "none of its Pods names its targetPort http"),
		plain: warns("workload-held", stage.Watch, "service/web", "targetPort http"),
	},
	{
		name: "port-switched-off", settled: twoReady,
		manifest: webWithPort + serviceOf("[{name: a, port: 80, targetPort: web}, {name: b, port: 90, targetPort: metrics}]"),
		target:   "svc/web", named: warns("workload-held", stage.Watch, "service/web", "works only on some ports"), plain: quietPlain,
	},
	{
		name: "service-half-rolled-out", manifest: deploymentOf("nginx") + serviceOf("[{port: 80}]"), then: rollOut(lab.ImageMissing),
		settled: [2]string{"pods", "ImagePullBackOff"}, target: "svc/web", named: warns("pod-failing", stage.Watch, "service/web", "has 2 of 3 Pods ready"),
	},

	{
		name: "ingress-works", manifest: webWithPort + serviceOf("[{port: 80, targetPort: web}]") + ingressTo("web", "{number: 80}"),
		settled: twoReady, target: "ingress/web", named: quiet("its Services report no trouble"),
	},
	{name: "ingress-to-an-action", manifest: ingressTo("redirect", "{name: use-annotation}"), target: "ingress/web", named: quiet("passes")},
	{
		name: "ingress-to-nothing", manifest: ingressTo("web-old", "{number: 80}"),
		target: "ingress/web", named: notWorking("service/web-old", "does not exist"),
	},
	{
		name: "ingress-to-crashing-pods", manifest: deploymentOf(lab.ImageCrashing) + serviceOf("[{port: 80}]") + ingressTo("web", "{number: 80}"),
		settled: [2]string{"pods", "CrashLoopBackOff"}, target: "ingress/web", named: fails("pod-failing", stage.Watch, "ingress/web", "exit code 1"),
	},
	{
		name: "ingress-refused", manifest: webWithPort + serviceOf("[{port: 80}]") + ingressTo("web", "{number: 80}"), settled: twoReady,
		then: func(n namespace) {
			n.warn("networking.k8s.io/v1", "Ingress", "FailedBuildModel", "no certificate found")
		},
		target: "ingress/web", named: notWorking("ingress/web", "no certificate found"),
		plain: warns("object-not-working", stage.Watch, "ingress/web", "no certificate found"),
	},

	{
		name: "resize-infeasible", manifest: objectOf("v1", "Pod", podSpec("nginx", "")), target: "pod/web", ages: true,
		then: func(n namespace) {
			n.await("pods/web", `"ready":true`)
			writesStatus("pods/web", `{"conditions":[{"type":"Ready","status":"True"},{"type":"PodResizePending","status":"True","reason":"Infeasible"}]}`)(n)
		},
		named: fails("pod-failing", stage.Watch, "pod/web", "Infeasible"),
	},
	{
		name: "route-rejected", manifest: database, target: "database/web", named: notWorking("database/web", "BackendNotFound"),
		then: writesStatus("databases/web", `{"parents":[{"conditions":[{"type":"ResolvedRefs","status":"False","reason":"BackendNotFound"}]}]}`),
	},
	{
		name: "route-accepted", manifest: database, target: "database/web", named: quiet("reports Accepted"),
		then: writesStatus("databases/web", `{"parents":[{"conditions":[{"type":"Accepted","status":"True"},{"type":"Conflicted","status":"False"}]}]}`),
	},
	{
		name: "sync-failed", manifest: database, target: "database/web", named: notWorking("database/web", "hook failed"),
		then: writesStatus("databases/web", `{"health":{"status":"Healthy"},"conditions":[{"type":"SyncError","message":"hook failed"}]}`),
	},

	{
		name: "old-pod-blocks-the-fix", manifest: webWorkload("StatefulSet", "serviceName: web,", podSpec(lab.ImageMissing, "")),
		then: func(n namespace) {
			n.await("pods", "ImagePullBackOff")
			n.apply(webWorkload("StatefulSet", "serviceName: web,", podSpec("nginx", "")))
		},
		settled: [2]string{"statefulsets/web", `"observedGeneration":2`},
		target:  "sts/web", named: fails("pod-failing", stage.Watch, "statefulset/web", "until you delete it"),
	},
}
