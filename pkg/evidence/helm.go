package evidence

// Release is a helm install or upgrade. It holds none of the chart's values.
type Release struct {
	// Major is that of Helm's version.
	Major     int    `json:"major"`
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	// Install is false for an upgrade of a stored release.
	Install bool `json:"install,omitempty"`
	// Deployed is the last revision that was deployed, or 0.
	Deployed int `json:"deployed,omitempty"`
	// Prunes is true when Helm deletes an old revision before it stores this one.
	Prunes bool `json:"prunes,omitempty"`

	// Refusal is why Helm would stop before it sends anything.
	Refusal *HelmRefusal `json:"refusal,omitempty"`
	// Mistake is set when Helm cannot load or render the chart. Such a run has no report.
	Mistake string `json:"mistake,omitempty"`
	// Limits says what Helm did not show.
	Limits []string `json:"limits,omitempty"`
	// Size is that of the stored release, and Largest what fills it. They are noted only past MaxReleaseSize.
	Size    int64         `json:"size,omitempty"`
	Largest []ReleasePart `json:"largest,omitempty"`
}

// MaxReleaseSize is the limit on the data of a Secret or ConfigMap.
const MaxReleaseSize = 1 << 20

// ReleasePart is a file of the chart, or the rendered manifest, and what it takes of the stored release.
type ReleasePart struct {
	Name  string `json:"name"`
	Bytes int64  `json:"bytes"`
}

// HelmRefusal has only those words of Helm's error that can hold no value.
type HelmRefusal struct {
	Reason  HelmReason `json:"reason"`
	Message string     `json:"message,omitempty"`
	// Stages are the ids of those that an error of the API may come from, where Message only sums it up.
	Stages []string `json:"stages,omitempty"`
	// Object is as in "ConfigMap/web", or for an API "policy/v1beta1 PodDisruptionBudget".
	Object string `json:"object,omitempty"`
	// OwnedBy is the release that has the object, or "no release".
	OwnedBy string `json:"ownedBy,omitempty"`
}

// HelmReason is a kind of HelmRefusal.
type HelmReason string

// The reasons. With HelmOther, the message is an error of the API or of Helm.
const (
	HelmPending    HelmReason = "pending"
	HelmNameInUse  HelmReason = "name-in-use"
	HelmNoRelease  HelmReason = "no-release"
	HelmNotOwner   HelmReason = "not-owner"
	HelmRemovedAPI HelmReason = "removed-api"
	HelmUnserved   HelmReason = "unserved"
	HelmOther      HelmReason = "other"
)

// HelmPart is what an object is to Helm.
type HelmPart string

// The parts, in the order in which Helm comes to them.
const (
	// PartCommand stands for the whole command, until Helm has rendered the chart.
	PartCommand   HelmPart = "command"
	PartCRD       HelmPart = "crd"
	PartNamespace HelmPart = "namespace"
	PartStorage   HelmPart = "storage"
	PartHook      HelmPart = "hook"
	PartResource  HelmPart = "resource"
	PartRemoval   HelmPart = "removal"
)
