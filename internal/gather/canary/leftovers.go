package canary

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/gather/survey"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/match"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// Another run's canary is gone well within this time, unless it has stuck or writes are slow.
	secondLook = time.Second
	// No run with the default deadline keeps its canary for longer.
	longestLife = evidence.DefaultTimeout + cleanupGrace
	// A job that ran for weeks may have left thousands, and a few show the fault.
	mostReported = 5
)

// FindOld notes the canaries that earlier runs left. A list of Secrets may set off an alert,
// so it is sent only where a ConfigMap was left, or where --write touches Secrets anyway.
func FindOld(ctx context.Context, s *session.Session) {
	found := noteOld(ctx, s, session.ConfigMaps)
	listSecrets := survey.Question{Verb: "list", Resource: session.Secrets, Optional: true}
	if (found || s.Write) && listSecrets.Allowed(ctx, s) {
		noteOld(ctx, s, session.Secrets)
	}
}

// noteOld reads only metadata, only under our label, and from the watch cache.
func noteOld(ctx context.Context, s *session.Session, resource schema.GroupVersionResource) (found bool) {
	request := apiclient.List(resource, s.Namespace).Cached().Accepting(apiclient.MetadataList)
	p := sender.Lookup(request.With("labelSelector", apiclient.CanaryLabel.String())).About("old canaries in " + resource.Resource)
	look := func() []metav1.PartialObjectMetadata {
		list, _ := apiclient.Decode[metav1.PartialObjectMetadataList](s.Send(ctx, p))
		return slices.DeleteFunc(list.Items, func(o metav1.PartialObjectMetadata) bool { return !strings.HasPrefix(o.Name, namePrefix) })
	}
	old := look()
	if slices.ContainsFunc(old, func(o metav1.PartialObjectMetadata) bool { return time.Since(o.CreationTimestamp.Time) < longestLife }) {
		session.Await(ctx, nil, secondLook)
		later := look()
		old = slices.DeleteFunc(old, func(o metav1.PartialObjectMetadata) bool {
			return !slices.ContainsFunc(later, func(still metav1.PartialObjectMetadata) bool { return still.UID == o.UID })
		})
	}
	for _, object := range old[:min(len(old), mostReported)] {
		left := "another run created it at " + object.CreationTimestamp.UTC().Format(time.RFC3339)
		if len(old) > mostReported {
			left += fmt.Sprintf(", and %d %s in all have the label %s", len(old), resource.Resource, apiclient.CanaryLabel)
		}
		record := evidence.Canary{Resource: resource.Resource, Name: object.Name, Old: true, Left: left}
		s.Note(func(run *evidence.Run) { run.Canaries = append(run.Canaries, record) })
	}
	return len(old) > 0
}

// stuck words which canary keeps this one from being written: one of its own resource, or the ConfigMap before it.
func (c *canary) stuck() string {
	for _, other := range c.Seen().Canaries {
		if other.Left != "" && (other.Resource == c.Resource || other.Resource == session.ConfigMaps.Resource) {
			return "the canary " + other.Resource + "/" + other.Name + " may still be there"
		}
	}
	return ""
}

// deletePolicies are the CEL policies that could refuse a canary's delete.
type deletePolicies struct {
	policies []registration.ValidatingAdmissionPolicy
	bindings []registration.ValidatingAdmissionPolicyBinding
}

func readPolicies(ctx context.Context, s *session.Session) (read deletePolicies) {
	list := func(resource string) apiclient.Request {
		return apiclient.List(registration.SchemeGroupVersion.WithResource(resource), "").Cached()
	}
	read.policies = session.Lookup[registration.ValidatingAdmissionPolicyList](ctx, s, list("validatingadmissionpolicies")).Items
	if len(read.policies) > 0 {
		read.bindings = session.Lookup[registration.ValidatingAdmissionPolicyBindingList](ctx, s, list("validatingadmissionpolicybindings")).Items
	}
	return read
}

// refuser names what is certain to refuse the delete of the object that a create would store.
// No dry run can tell, since the delete of an object that does not exist ends before admission.
func (c *canary) refuser(read deletePolicies, stored *unstructured.Unstructured) string {
	request := c.Complete(deleteOf(*c.create.Admission, stored))
	for _, binding := range read.bindings {
		for _, policy := range read.policies {
			if match.Denies(policy, binding, request) {
				return "ValidatingAdmissionPolicy " + policy.Name + " would deny its delete"
			}
		}
	}
	seen := c.Seen()
	for _, w := range seen.Webhooks {
		down := w.Service != nil && slices.ContainsFunc(seen.Backends, func(b evidence.Backend) bool {
			return b.Namespace == w.Service.Namespace && b.Name == w.Service.Name && b.Ready == 0
		})
		if down && !w.FailOpen && match.Webhook(w, request).Verdict == match.Yes {
			return "its delete needs webhook " + w.Name + ", which has no ready endpoint"
		}
	}
	return ""
}
