package catalog

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestResolveReadsATypeAsKubectlDoes(t *testing.T) {
	resource := func(group, version, plural, singular, kind string, short ...string) Resource {
		name := schema.GroupVersionResource{Group: group, Version: version, Resource: plural}
		return Resource{GroupVersionResource: name, Singular: singular, Kind: kind, ShortNames: short}
	}
	served := &Catalog{
		Resources: []Resource{
			resource("", "v1", "pods", "pod", "Pod", "po"),
			resource("autoscaling", "v2", "horizontalpodautoscalers", "horizontalpodautoscaler", "HorizontalPodAutoscaler", "hpa"),
			resource("autoscaling", "v1", "horizontalpodautoscalers", "horizontalpodautoscaler", "HorizontalPodAutoscaler", "hpa"),
			resource("a.example.com", "v1", "gadgets", "gadget", "Gizmo", "widget"),
			resource("b.example.com", "v1", "widgets", "widget", "Widget"),
			resource("b.example.com", "v1", "pods", "pod", "Pod"),
		},
		Stale: []schema.GroupVersion{{Group: "metrics.k8s.io", Version: "v1beta1"}},
	}
	for typed, want := range map[string]string{
		"po":       "v1 pods",
		"Pod":      "v1 pods",
		"pods.v1.": "v1 pods",
		"pods.b":   "b.example.com/v1 pods",
		"hpa":      "autoscaling/v2 horizontalpodautoscalers",
		"horizontalpodautoscalers.v1.autoscaling": "autoscaling/v1 horizontalpodautoscalers",
		"horizontalpodautoscalers.v9.autoscaling": "autoscaling/v2 horizontalpodautoscalers",
		"Gizmo":               "a.example.com/v1 gadgets",
		"widget":              "b.example.com/v1 widgets",
		"pods.metrics.k8s.io": "metrics.k8s.io/v1beta1 pods",
		"gadgtes":             `the server has no resource "gadgtes"; did you mean gadgets.a.example.com?`,
		"lists":               `the server has no resource "lists", unless it is in metrics.k8s.io, whose discovery is failing`,
	} {
		found, err := served.Resolve(typed)
		got := found.GroupVersion().String() + " " + found.Resource
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", typed, got, want)
		}
	}
}
