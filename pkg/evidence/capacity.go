package evidence

// ServiceRange is the IPv4 addresses that Services take their cluster IPs from.
type ServiceRange struct {
	CIDRs []string `json:"cidrs"`
	Size  int64    `json:"size"`
	Used  int64    `json:"used"`
}

// WeighedKind is the objects of one resource. Bytes is estimated from the first few.
type WeighedKind struct {
	Resource string `json:"resource"`
	Objects  int64  `json:"objects"`
	Bytes    int64  `json:"bytes"`
}
