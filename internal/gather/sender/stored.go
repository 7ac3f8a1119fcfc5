package sender

import (
	"context"
	"net/http"
	"reflect"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// stopIfStored is the last defence, for a proxy that passed every check and then lost the dryRun of a write.
func (s *Sender) stopIfStored(ctx context.Context, p Probe, answer apiclient.Response) {
	if !answer.OK() || !s.wasStored(ctx, p, answer) {
		return
	}
	s.Client().StopDryRuns("a dry run took effect, although the check before it had passed")
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dryRuns.Stored = append(s.dryRuns.Stored, p.Subject)
}

// wasStored goes by the resourceVersion, which a dry run leaves as it was. Since another
// client may have changed the object meanwhile, it reads the object again before it says yes.
func (s *Sender) wasStored(ctx context.Context, p Probe, answer apiclient.Response) bool {
	version := apiclient.HeadOf(answer.Body).Metadata.ResourceVersion
	if answer.Code == http.StatusCreated && !p.Request.Removes() {
		return version != "" && version != apiclient.HeadOf(p.Request.Body).Metadata.ResourceVersion
	}
	if p.Before == nil {
		return false
	}
	// The answer to a write that removes the object has no new version.
	mayRemove := wouldChange(p) && (p.Request.Removes() || p.Before.GetDeletionTimestamp() != nil)
	if !mayRemove && version == p.Before.GetResourceVersion() {
		return false
	}

	request := apiclient.Get(strings.TrimSuffix(p.Request.Path, "/eviction")).Accepting(p.Request.Accept).Caller()
	read := NewProbe(evidence.ProbeDryRunCheck, "check after "+p.Subject, request)
	read.Urgent = true
	response := s.Send(ctx, read)
	now, err := apiclient.Decode[*unstructured.Unstructured](response)
	switch {
	case err != nil || now == nil:
		return mayRemove && response.Answered() && response.Code == http.StatusNotFound
	case p.Request.Removes():
		return p.Before.GetDeletionTimestamp() == nil && deletedDuring(now, answer.Exchange)
	}
	answered, _ := apiclient.Decode[*unstructured.Unstructured](answer)
	return answered != nil && sameContent(now, answered) && !sameContent(p.Before, answered)
}

// deletedDuring compares by the server's clock, which is given in whole seconds.
func deletedDuring(object *unstructured.Unstructured, exchange evidence.Exchange) bool {
	due := object.GetDeletionTimestamp()
	if due == nil {
		return false
	}
	grace := time.Duration(ptr.Deref(object.GetDeletionGracePeriodSeconds(), 0)) * time.Second
	return !due.Add(-grace).Before(exchange.Date.Add(-exchange.Elapsed - time.Second))
}

// sameContent leaves out status and annotations, which controllers change all the time.
func sameContent(a, b *unstructured.Unstructured) bool {
	for key, value := range b.Object {
		if key != "metadata" && key != "status" && !reflect.DeepEqual(a.Object[key], value) {
			return false
		}
	}
	return reflect.DeepEqual(a.GetLabels(), b.GetLabels()) && reflect.DeepEqual(a.GetFinalizers(), b.GetFinalizers())
}
