package workload

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// PodLabels is the path of what a controller knows its Pods by.
const PodLabels = "metadata.labels"

// fit says which mutations would make a Pod fail in some way.
type fit struct {
	// symptom matches what the status says, and field the path of the mutation.
	symptom, field *regexp.Regexp
	// added is true if an addition fits too. Most additions are what a mutator is there for.
	added bool
}

func fits(symptom, field string, added bool) fit {
	return fit{regexp.MustCompile(symptom), regexp.MustCompile(field), added}
}

const (
	wholeContainer = `ontainers\[name=[^\]]*\]$`
	crashes        = `CrashLoopBackOff|exit code|RunContainerError|StartError`
	unready        = `Unhealthy|ContainersNotReady`
)

var fitting = []fit{
	fits(`OOMKilled`, `resources\.limits\.memory`, true),
	fits(`Evicted`, `resources\.limits\.ephemeral-storage|sizeLimit`, true),
	fits(`Insufficient |OutOf`, `\.resources\.|\.overhead`, true),
	fits(`affinity|selector`, `^spec\.(nodeSelector|affinity)`, true),
	fits(`topology spread`, `^spec\.topologySpreadConstraints`, true),
	fits(`taint`, `^spec\.tolerations`, false),
	fits(`free ports`, `hostPort|hostNetwork`, true),
	fits(`ErrImage|ImagePull|InvalidImageName`, `\.image$|imagePullSecrets`, false),
	fits(`ErrImageNeverPull`, `imagePullPolicy`, false),
	fits(`CreateContainer`, `\.env|securityContext|\.volumeMounts|\.command`, true),
	fits(`FailedMount|FailedAttachVolume`, `^spec\.volumes`, false),
	fits(`FailedCreatePodSandBox`, `runtimeClassName|securityContext|hostNetwork`, true),
	fits(`ReadinessGates`, `^spec\.readinessGates`, true),
	fits(unready, `Probe|\.ports|resources\.limits\.cpu`, false),
	fits(crashes+`|`+unready, `\.(env|envFrom|command|args|workingDir|volumeMounts|securityContext|livenessProbe)\b|`+
		`^spec\.(volumes|serviceAccountName|automountServiceAccountToken|dnsPolicy|dnsConfig|hostAliases)|`+wholeContainer, false),
	fits(crashes+`|`+unready, `(?i)\.env\[name=(https?|all)_proxy\]|readOnlyRootFilesystem|^spec\.(dnsConfig|hostAliases)`, true),
}

var containerInPath = regexp.MustCompile(`ontainers\[name=([^\]]*)\]`)

// Fitting are the mutations of a Pod that would make it stop where it did.
func Fitting(stop Stop) (found []evidence.Mutation) {
	if pod := stop.At().Pod; pod != nil {
		for _, m := range pod.Mutations {
			if explains(m, stop) {
				found = append(found, m)
			}
		}
	}
	return found
}

func explains(m evidence.Mutation, stop Stop) bool {
	container := containerInPath.FindStringSubmatch(m.Path)
	whole := container != nil && strings.HasSuffix(m.Path, container[0])
	switch {
	case stop.Reason == Held:
		return strings.HasPrefix(m.Path, "spec.schedulingGates")
	case stop.Reason == Unobserved:
		return m.Path == "spec.schedulerName"
	case whole && m.Kind == evidence.MutationAdded:
		return stop.Container != nil && stop.Container.Name == container[1] || outlivesJob(stop, container[1])
	case container != nil && !whole && stop.Container != nil && stop.Container.Name != container[1]:
		return false
	case easesResources(m), redirectedProbe(m, stop.At().Pod):
		return false
	case m.Kind == evidence.MutationAdded && strings.HasPrefix(m.Path, "spec.volumes[name="):
		return strings.Contains(stop.Says, `"`+strings.TrimSuffix(strings.TrimPrefix(m.Path, "spec.volumes[name="), "]")+`"`)
	}
	return slices.ContainsFunc(fitting, func(f fit) bool {
		return f.symptom.MatchString(stop.Says) && f.field.MatchString(m.Path) && (f.added || m.Kind != evidence.MutationAdded)
	})
}

// outlivesJob reports an injected container that keeps a Pod running after its own have finished.
func outlivesJob(stop Stop, injected string) bool {
	finished := func(c evidence.ContainerState) bool {
		return !c.Running && c.Waiting == "" && c.Exit != nil && c.Exit.Code == 0
	}
	runs := func(c evidence.ContainerState) bool { return c.Name == injected && c.Running }
	return stop.Container != nil && finished(*stop.Container) && slices.ContainsFunc(stop.At().Pod.Containers, runs)
}

// easesResources reports a limit that was raised or removed, or a request that was lowered.
func easesResources(m evidence.Mutation) bool {
	isLimit := strings.Contains(m.Path, ".resources.limits")
	if !isLimit && !strings.Contains(m.Path, ".resources.requests") {
		return false
	}
	from, fromErr := resource.ParseQuantity(m.From)
	to, toErr := resource.ParseQuantity(m.To)
	if fromErr != nil || toErr != nil {
		return m.Kind == evidence.MutationRemoved
	}
	return isLimit == (to.Cmp(from) > 0)
}

// redirectedProbe reports a probe that a mesh has pointed at the proxy that it injected, which is no loss.
func redirectedProbe(m evidence.Mutation, pod *evidence.LivePod) bool {
	injects := func(other evidence.Mutation) bool {
		container := containerInPath.FindString(other.Path)
		return other.Kind == evidence.MutationAdded && container != "" && strings.HasSuffix(other.Path, container)
	}
	return strings.Contains(m.Path, "Probe.") && slices.ContainsFunc(pod.Mutations, injects)
}

// Overwritten are the mutations that changed or removed what the template set.
func Overwritten(pod *evidence.LivePod) (found []evidence.Mutation) {
	for _, m := range pod.Mutations {
		// The API fills in a pull policy, so the template's is seldom its author's.
		if m.Kind != evidence.MutationAdded && !redirectedProbe(m, pod) && !strings.HasSuffix(m.Path, ".imagePullPolicy") {
			found = append(found, m)
		}
	}
	return found
}
