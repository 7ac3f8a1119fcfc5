package probeset

import (
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Vendor is a product whose webhooks we know. The zero value is any other.
type Vendor struct {
	Name string
	// webhookMark is part of the name of each of its webhooks, and domain ends the API groups of its own kinds.
	webhookMark, domain string
	// Engine is true for a policy engine, which compiles a policy in order to admit it.
	Engine bool
	// Records is true when it stores Events even for a dry run.
	Records bool
	// These are the hazards of its shipped manifest.
	ShipsWildcard, ShipsOneReplica bool
	ShipsTimeout                   time.Duration
}

var vendors = []Vendor{
	{
		Name: "Gatekeeper", webhookMark: ".gatekeeper.sh", domain: "gatekeeper.sh", Engine: true,
		ShipsWildcard: true, ShipsTimeout: 3 * time.Second,
	},
	{
		Name: "Kyverno", webhookMark: ".kyverno.svc", domain: "kyverno.io", Engine: true, Records: true,
		ShipsOneReplica: true, ShipsTimeout: 10 * time.Second,
	},
	{Name: "cert-manager", webhookMark: ".cert-manager.io", domain: "cert-manager.io", ShipsOneReplica: true, ShipsTimeout: 30 * time.Second},
}

// VendorOf knows a webhook by its name.
func VendorOf(webhook string) Vendor {
	for _, vendor := range vendors {
		if strings.Contains(webhook, vendor.webhookMark) {
			return vendor
		}
	}
	return Vendor{}
}

// Owns reports whether an API group holds the vendor's own kinds.
func (v Vendor) Owns(group string) bool {
	return v.domain != "" && strings.HasSuffix("."+group, "."+v.domain)
}

// PodOf is the subject of the probe that follows an Event up.
func PodOf(event evidence.FailedCreate) string { return "Pod of " + event.Kind + " " + event.Name }
