package catalog

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

func TestADualStackPodCountsOnce(t *testing.T) {
	slice := func(namespace, address string) discoveryv1.EndpointSlice {
		return discoveryv1.EndpointSlice{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Labels: labels.Set{discoveryv1.LabelServiceName: "hook"}},
			Endpoints: []discoveryv1.Endpoint{
				{Addresses: []string{address + "1"}, TargetRef: &corev1.ObjectReference{Name: namespace + "-0"}},
				{Addresses: []string{address + "2"}, TargetRef: &corev1.ObjectReference{Name: namespace + "-1"}, Conditions: discoveryv1.EndpointConditions{Ready: new(false)}},
			},
		}
	}
	got := Backend("shop", "hook", []discoveryv1.EndpointSlice{slice("shop", "192.0.2."), slice("shop", "2001:db8::"), slice("bank", "192.0.2.1")})
	if want := (evidence.Backend{Namespace: "shop", Name: "hook", Endpoints: 2, Ready: 1, Pod: "shop-0"}); got != want {
		t.Errorf("got %+v", got)
	}
}
