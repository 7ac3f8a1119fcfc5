package evidence

// Access is the permission that a request takes: a verb on a resource, or on a URL that is no resource.
type Access struct {
	Verb        string `json:"verb"`
	Group       string `json:"group,omitempty"`
	Resource    string `json:"resource,omitempty"`
	Subresource string `json:"subresource,omitempty"`
	URL         string `json:"url,omitempty"`
}

// Target is the resource as kubectl takes it, such as "deployments.apps/scale", or the URL.
func (a Access) Target() string {
	target := a.URL + a.Resource
	if a.Group != "" {
		target += "." + a.Group
	}
	if a.Subresource != "" {
		target += "/" + a.Subresource
	}
	return target
}

// String words the permission, as in "create pods" or "get /metrics".
func (a Access) String() string {
	if a.Verb == "" {
		return ""
	}
	return a.Verb + " " + a.Target()
}
