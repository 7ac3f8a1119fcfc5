package evidence

import "time"

// History is what a Prometheus recorded of one cluster's apiservers over a range of time.
type History struct {
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
	// Source is the Prometheus, without any credentials. Matchers select the apiservers in it.
	Source   string   `json:"source"`
	Matchers []string `json:"matchers,omitempty" redact:"-"`
	// Host is the apiserver's, where the way to Prometheus led through it.
	Host string `json:"host,omitempty"`
	// Flags lead kubectl to this cluster, and are added to suggested commands.
	Flags    []string `json:"flags,omitempty"`
	Settings Settings `json:"settings"`
	Queries  int      `json:"queries"`

	ScrapeInterval time.Duration `json:"scrapeIntervalNs,omitempty"`
	// Step is how long the intervals are, except where a closer look made them shorter.
	Step time.Duration `json:"stepNs,omitempty"`
	// Intervals are in order of time for each instance, and hold the gauges as they were at the end. Etcd has those of etcd's members.
	Intervals []Interval `json:"intervals"`
	Etcd      []Interval `json:"etcd,omitempty"`
	Breaks    []Break    `json:"breaks,omitempty"`
	// Load has the busiest kinds of request during each overload, and for as long before it.
	Load []LoadChange `json:"load,omitempty"`
	// Unread says what Prometheus holds that was not read, and that may hide a fault.
	Unread []string `json:"unread,omitempty"`
	// Warnings are Prometheus's own, about answers that may lack series. Problems are closer looks that failed.
	Warnings []string `json:"warnings,omitempty"`
	Problems []string `json:"problems,omitempty"`
}

// LoadChange has series of the family Served, for a span and for the one before it.
type LoadChange struct {
	Start  time.Time `json:"start"`
	End    time.Time `json:"end"`
	Before []Series  `json:"before,omitempty"`
	During []Series  `json:"during"`
}

// End is when an interval ends.
func (i Interval) End() time.Time { return i.Start.Add(i.Elapsed) }

// Break is a time without a good scrape of one apiserver, or in which it restarted.
type Break struct {
	Instance string    `json:"instance"`
	Start    time.Time `json:"start"`
	End      time.Time `json:"end"`
	// Lasts is true when scrapes still failed at the end of the range.
	Lasts bool `json:"lasts,omitempty"`
	// Failed counts the scrapes that failed, and Hung those among them that were kept waiting. With none, nobody scraped.
	Failed int `json:"failed,omitempty"`
	Hung   int `json:"hung,omitempty"`
	// Restart is when a new process started, if one did.
	Restart time.Time `json:"restart,omitzero"`
}

// Onset is what a Prometheus said of when the cause of a live run began.
type Onset struct {
	Stage   string `json:"stage"`
	Culprit string `json:"culprit"`
	// Began is absent when Prometheus does not show the cause. AtLeast is true when it was there already as the data began.
	Began   time.Time `json:"began,omitzero"`
	AtLeast bool      `json:"atLeast,omitempty"`
	// Problem says why Prometheus could not be asked.
	Problem string `json:"problem,omitempty"`
}
