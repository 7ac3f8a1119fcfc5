// Package named follows one request that the user named, such as a delete or a drain, in place of the samples.
package named

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reqpath/kubectl-reqpath/internal/gather/replay"
	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
	"github.com/reqpath/kubectl-reqpath/internal/output/redact"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Input is a named request, and what it needs from the rest of the run.
type Input struct {
	Request
	// Measured reports whether the apiserver's metrics can be read.
	Measured func() bool
}

// follower follows one Input.
type follower struct {
	*Input
	*inspector
	served *catalog.Catalog
	target object
	record evidence.Request
}

// object is a stored object, or with no name a collection.
type object struct {
	resource        catalog.Resource
	namespace, name string
	// live is nil if it could not be read.
	live *unstructured.Unstructured
	// equivalents are the other served versions, which a webhook's rules may name.
	equivalents []schema.GroupVersionResource
}

func newObject(served *catalog.Catalog, resource catalog.Resource, namespace, name string) object {
	o := object{resource: resource, namespace: namespace, name: name}
	for _, version := range served.Versions(resource.GroupResource()) {
		if version.Version != resource.Version {
			o.equivalents = append(o.equivalents, version.GroupVersionResource)
		}
	}
	return o
}

func (o object) path() string {
	return apiclient.Path(o.resource.GroupVersionResource, o.namespace, o.name)
}

func (o object) title() string {
	return cmp.Or(strings.ToLower(o.resource.Kind), o.resource.Resource) + "/" + o.name
}

func (o object) is(coreResource string) bool {
	return o.resource.Group == "" && o.resource.Resource == coreResource
}

// read asks for the whole object, also of a Secret: its values can be hidden in what admission says only if they are known.
func (o object) read() apiclient.Request { return apiclient.Get(o.path()) }

// withholdQuotes leaves out what admission says of a Secret that we may not read, since that may quote its values.
func (o object) withholdQuotes(answer *evidence.Exchange) {
	if !o.is("secrets") || o.live != nil {
		return
	}
	if strings.Contains(answer.Message, " denied ") {
		answer.Message = redact.OnlyRefuser(answer.Message)
	}
	answer.Warnings, answer.Causes = slices.Repeat([]string{redact.Mark}, len(answer.Warnings)), nil
}

// forms has the verb that each form needs the resource to have, and the way to follow it.
var forms = map[evidence.Verb]struct {
	needs  string
	follow func(*follower, context.Context)
}{
	evidence.VerbDelete: {"delete", (*follower).delete},
	evidence.VerbEvict:  {"get", (*follower).evict},
	evidence.VerbDrain:  {"get", (*follower).drain},
	evidence.VerbScale:  {"get", (*follower).scale},
	evidence.VerbGet:    {"get", (*follower).get},
	evidence.VerbList:   {"list", (*follower).list},
	evidence.VerbLogs:   {"get", (*follower).logs},
	evidence.VerbExec:   {"get", (*follower).exec},
	evidence.VerbUpdate: {"patch", (*follower).update},
}

// Announce records the request before anything is sent, so that every report is about it.
func (in *Input) Announce(s *session.Session) {
	record := evidence.Request{Verb: in.Verb, Title: strings.TrimSuffix(in.Type+"/"+in.Name, "/"), NotSent: "the run ended first"}
	s.Note(func(run *evidence.Run) { run.Request = &record })
}

// Follow takes the place of the samples.
func (in *Input) Follow(ctx context.Context, s *session.Session) {
	f := &follower{Input: in, inspector: &inspector{Session: s}, served: s.Discover(ctx), record: *s.Seen().Request}
	if f.served == nil {
		f.record.NotSent = "the cluster's kinds could not be discovered"
	} else if err := f.resolve(ctx); err != nil {
		f.record.Mistake = err.Error()
	} else {
		f.record.Converted = f.hasConverter(ctx)
		forms[in.Verb].follow(f, ctx)
		if in.Verb == evidence.VerbUpdate || in.Verb == evidence.VerbScale {
			replay.NoteHistories(ctx, s, replay.LiveOf(f.target.resource, f.target.live, false))
		}
		f.record.NotSent = cmp.Or(f.record.NotSent, f.withheld())
	}
	unmet := f.unmetWebhooks()
	s.Note(func(run *evidence.Run) { run.Request, run.Unexercised = &f.record, unmet })
}

// takesOnly are the verbs that apply to one resource alone.
var takesOnly = map[evidence.Verb]string{
	evidence.VerbEvict: "pods", evidence.VerbLogs: "pods", evidence.VerbExec: "pods", evidence.VerbDrain: "nodes",
}

func (f *follower) resolve(ctx context.Context) error {
	resource, err := f.served.Resolve(f.Type)
	if err != nil {
		return err
	}
	f.target = newObject(f.served, resource, "", f.Name)
	if resource.Namespaced && !f.AllNamespaces {
		f.target.namespace = f.Namespace
	}
	scalable := slices.ContainsFunc(resource.Subresources, func(sub catalog.Subresource) bool { return sub.Name == "scale" })
	switch only := takesOnly[f.Verb]; {
	case only != "" && !f.target.is(only):
		return fmt.Errorf("%s works only on %s, not on %s", f.Verb, only, resource.GroupResource())
	case f.Verb == evidence.VerbScale && !scalable || !slices.Contains(resource.Verbs, forms[f.Verb].needs):
		return fmt.Errorf("%s do not support %s", resource.GroupResource(), f.Verb)
	}
	f.record = evidence.Request{
		Verb: f.Verb, Title: f.target.title(), Resource: resource.GroupResource().String(), Namespace: f.target.namespace, Name: f.Name,
	}
	if !f.HonoursDryRun(ctx, resource.GroupVersion()) {
		f.record.APIService = resource.Version + "." + resource.Group
	}
	if f.target.is("secrets") && f.Name != "" {
		f.Client().AllowSecret(f.target.namespace, f.Name)
	}
	return nil
}

// readTarget reports false if the object does not exist, or if its read hangs, as the request then would.
// Any other error is left for the request itself to meet.
func (f *follower) readTarget(ctx context.Context) (goOn bool) {
	p := sender.NewProbe(evidence.ProbeTargetRead, "read of "+f.target.title(), f.target.read().Caller())
	p.Patience = f.EtcdPatience()
	response := f.Send(ctx, p)
	if response.Pending {
		f.record.NotSent = "a read of the object got no answer"
		return false
	}
	f.target.live = objectIn(response)
	return f.found(response)
}

// found notes the mistake if an answer says that the target does not exist.
func (f *follower) found(response apiclient.Response) bool {
	// A 404 that does not name the object is about something else, such as a route or the Pod's Node.
	if !response.Answered() || response.Code != http.StatusNotFound || !strings.Contains(response.Message, `"`+f.target.name+`" not found`) {
		return true
	}
	f.record.Mistake = "there is no " + f.target.title()
	if f.target.namespace != "" {
		f.record.Mistake += " in namespace " + f.target.namespace
	}
	return false
}

// objectIn is the object in a successful answer, or nil.
func objectIn(response apiclient.Response) *unstructured.Unstructured {
	found, err := apiclient.Decode[*unstructured.Unstructured](response)
	if err != nil {
		return nil
	}
	return found
}

// unmetWebhooks says of each webhook that no probe matches why it was not called.
func (f *follower) unmetWebhooks() (left []evidence.Unexercised) {
	seen, met := f.Seen(), map[evidence.WebhookRef]bool{}
	for _, p := range f.Sent() {
		for _, ref := range f.Matching(p) {
			met[ref] = true
		}
	}
	for _, w := range seen.Webhooks {
		missedByPod := seen.Manifest == nil ||
			slices.ContainsFunc(seen.Unexercised, func(u evidence.Unexercised) bool { return u.WebhookRef == w.WebhookRef })
		if slices.Contains(f.record.Webhooks, w.WebhookRef) {
			left = append(left, evidence.Unexercised{WebhookRef: w.WebhookRef, Why: "only a real exec calls it"})
		} else if !met[w.WebhookRef] && missedByPod {
			left = append(left, evidence.Unexercised{WebhookRef: w.WebhookRef, Why: evidence.NotMatched})
		}
	}
	return left
}
