package probeset

import (
	"regexp"
	"strings"
	"time"
)

// Vendor is a product whose webhooks we know. The zero value is any other.
type Vendor struct {
	Name string
	// webhooks matches the names of its webhooks, and domain ends the API groups of its own kinds.
	webhooks *regexp.Regexp
	domain   string
	// Engine is true for a policy engine, which compiles a policy in order to admit it.
	Engine bool
	// Records is true when it stores Events even for a dry run.
	Records bool
	// SideEffect is what it does for a dry run, although it declares that it does nothing.
	SideEffect string
	// CountsEvictions is true when it takes a dry-run eviction for a real one.
	CountsEvictions bool
	// These are the hazards of its shipped manifest.
	ShipsWildcard, ShipsOneReplica bool
	ShipsTimeout                   time.Duration
}

var vendors = []Vendor{
	{
		Name: "Gatekeeper", webhooks: regexp.MustCompile(`\.gatekeeper\.sh`), domain: "gatekeeper.sh", Engine: true,
		ShipsWildcard: true, ShipsTimeout: 3 * time.Second,
	},
	{
		Name: "Kyverno", webhooks: regexp.MustCompile(`\.kyverno\.svc`), domain: "kyverno.io", Engine: true, Records: true,
		SideEffect:      "may store an Event for each policy that a dry run violates, in Audit mode too",
		ShipsOneReplica: true, ShipsTimeout: 10 * time.Second,
	},
	{Name: "cert-manager", webhooks: regexp.MustCompile(`\.cert-manager\.io`), domain: "cert-manager.io", ShipsOneReplica: true, ShipsTimeout: 30 * time.Second},
	{
		Name: RolloutOperator, webhooks: regexp.MustCompile(`^pod-eviction-.*\.grafana\.com$`), CountsEvictions: true,
		SideEffect: "counts a dry-run eviction as a real one for up to two minutes",
	},
	{Name: "k8s-image-swapper", webhooks: regexp.MustCompile(`k8s-image-swapper`), SideEffect: "may copy the image of a dry-run Pod to its registry"},
	{Name: "Dynatrace", webhooks: regexp.MustCompile(`^webhook\.pod\.dynatrace\.com$`), SideEffect: "may copy its Secret to the namespace of a dry-run Pod"},
}

// RolloutOperator guards the Pods that have RolloutGroupLabel.
const RolloutOperator, RolloutGroupLabel = "Grafana's rollout-operator", "rollout-group"

// VendorOf knows a webhook by its name.
func VendorOf(webhook string) Vendor {
	for _, vendor := range vendors {
		if vendor.webhooks.MatchString(webhook) {
			return vendor
		}
	}
	return Vendor{}
}

// Owns reports whether an API group holds the vendor's own kinds.
func (v Vendor) Owns(group string) bool {
	return v.domain != "" && strings.HasSuffix("."+group, "."+v.domain)
}

// PodOf is the subject of the dry run of a workload's Pod.
func PodOf(kind, name string) string { return "Pod of " + kind + " " + name }
