package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/probe"
)

// requestVerbs are those that diagnose takes, and impliedTypes what a bare name after one means.
var (
	requestVerbs = []string{"delete", "drain", "evict", "exec", "get", "list", "logs", "scale"}
	impliedTypes = map[evidence.Verb]string{
		evidence.VerbDrain: "node", evidence.VerbEvict: "pod", evidence.VerbExec: "pod", evidence.VerbLogs: "pod",
	}
)

// requestFlags qualify a named request.
type requestFlags struct {
	allNamespaces bool
	replicas      int64
	selector      string
}

func (f *requestFlags) register(a *app, cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "With list, read all namespaces")
	cmd.Flags().Int64Var(&f.replicas, "replicas", 0, "With scale, the number to try (default: one more than now)")
	cmd.Flags().StringVarP(&f.selector, "node-selector", "l", "", "With drain, take the Nodes that have these labels")
	cmd.ValidArgsFunction = completing(a.requestWords)
}

// cutVerb splits off the verb. TYPE/NAME alone means an update.
func cutVerb(args []string) (evidence.Verb, []string) {
	if len(args) > 0 && slices.Contains(requestVerbs, args[0]) {
		return evidence.Verb(args[0]), args[1:]
	}
	return evidence.VerbUpdate, args
}

// parse returns nil when no request is named.
func (f *requestFlags) parse(args []string, given func(flag string) bool) (*probe.Request, error) {
	if len(args) == 0 {
		if f.allNamespaces || given("replicas") || given("node-selector") {
			return nil, errors.New("-A goes with diagnose list TYPE, -l with diagnose drain, and --replicas with diagnose scale TYPE/NAME")
		}
		return nil, nil
	}
	if flag := firstGiven(given, "filename", "kustomize", "from"); flag != "" {
		return nil, fmt.Errorf("--%s takes no request, but %q follows diagnose", flag, args[0])
	}
	verb, words := cutVerb(args)
	request := &probe.Request{Verb: verb, AllNamespaces: f.allNamespaces, Selector: f.selector}
	if given("replicas") {
		request.Replicas = &f.replicas
	}
	if verb == evidence.VerbDrain {
		return withNodes(request, words)
	}
	switch slash := strings.Contains(strings.Join(words, " "), "/"); {
	case len(words) == 1 && slash:
		request.Type, request.Name, _ = strings.Cut(words[0], "/")
	case len(words) == 1 && impliedTypes[verb] != "":
		request.Type, request.Name = impliedTypes[verb], words[0]
	case len(words) == 1 && verb != evidence.VerbUpdate:
		request.Type = words[0]
	case len(words) == 2 && !slash:
		request.Type, request.Name = words[0], words[1]
	default:
		return nil, fmt.Errorf("%q is not one request: give [%s] TYPE/NAME", strings.Join(args, " "), strings.Join(requestVerbs, "|"))
	}
	return request, nil
}

// withNodes takes names, each with or without its type. The type may also stand alone before them.
func withNodes(request *probe.Request, words []string) (*probe.Request, error) {
	nodeTypes := []string{"node", "nodes", "no"}
	if len(words) > 1 && slices.Contains(nodeTypes, words[0]) {
		words = words[1:]
	}
	var names []string
	for _, word := range words {
		if kind, name, slash := strings.Cut(word, "/"); !slash {
			names = append(names, word)
		} else if slices.Contains(nodeTypes, strings.ToLower(kind)) {
			names = append(names, name)
		} else {
			return nil, fmt.Errorf("drain works only on nodes, not on %s", kind)
		}
	}
	request.Type = "node"
	if names = text.Distinct(names); len(names) > 0 {
		request.Name, request.MoreNodes = names[0], names[1:]
	} else if request.Selector == "" {
		return nil, errors.New("name the nodes to drain, or give -l SELECTOR")
	}
	return request, nil
}

// requestWords offers a verb, a type, and the names of that type's objects.
func (a *app) requestWords(ctx context.Context, typed []string) []string {
	last := len(typed) - 1
	verb, words := cutVerb(typed[:last])
	kind, _, slash := strings.Cut(typed[last], "/")
	switch {
	case len(words) == 0 && slash && verb != evidence.VerbList:
		return a.objectNames(ctx, kind, kind+"/")
	case last == 0:
		return requestVerbs
	case verb == evidence.VerbDrain || len(words) == 0 && impliedTypes[verb] != "":
		return a.objectNames(ctx, impliedTypes[verb], "")
	case len(words) == 0:
		return a.questionWords(ctx, []string{string(verb), ""})
	case len(words) == 1 && !strings.Contains(words[0], "/") && verb != evidence.VerbList:
		return a.objectNames(ctx, words[0], "")
	default:
		return nil
	}
}

// objectNames reads from the watch cache. The guard keeps Secrets out.
func (a *app) objectNames(ctx context.Context, kind, prefix string) []string {
	return a.wordsFromCluster(ctx, func(ctx context.Context, do apiclient.Doer) (names []string, err error) {
		served, err := apiclient.Discover(ctx, do)
		if err != nil {
			return nil, err
		}
		resource, err := served.Resolve(kind)
		if err != nil {
			return nil, err
		}
		namespace := ""
		if resource.Namespaced {
			namespace, _, _ = a.kube.ToRawKubeConfigLoader().Namespace()
		}
		request := apiclient.List(resource.GroupVersionResource, namespace).Cached().Accepting(apiclient.MetadataList)
		list, err := apiclient.Decode[metav1.PartialObjectMetadataList](do(ctx, request))
		for _, item := range list.Items {
			names = append(names, prefix+item.Name)
		}
		return names, err
	})
}
