// Package clientload ranks the apiserver's clients by the time that they take, for top and for diagnose. It is pure.
package clientload

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// DumpPath lists the requests that flow control has in hand.
const DumpPath = "/debug/api_priority_and_fairness/dump_requests"

// Nodes stands for several nodes, and is the name of their group.
const Nodes, nodePrefix = "system:nodes", "system:node:"

// Usage is the mean number of requests in flight. It is also server time: one running request takes a second each second.
type Usage struct {
	Running, Seats, Queued float64
	// Share is of all that was ranked: of the running requests, or of the queued ones if none ran.
	Share float64
}

// Client is a user, or all nodes.
type Client struct {
	User string
	Usage
	// Requests come heaviest first.
	Requests []Request
	// Members are the nodes, heaviest first.
	Members []Client
	// Activities are all that it was ranked by.
	Activities []evidence.Activity
}

// Request is one verb on one resource.
type Request struct {
	evidence.Access
	Usage
	// Activities are those of the client that have this verb and resource.
	Activities []evidence.Activity
}

// Working drops watches. Flow control lists one only while it starts, and it may spend seconds of that just waiting for the cache.
func Working(activities []evidence.Activity) []evidence.Activity {
	return slices.DeleteFunc(slices.Clone(activities), func(a evidence.Activity) bool { return a.Access.Verb == "watch" })
}

// Total adds activities up.
func Total(activities []evidence.Activity) (u Usage) {
	for _, a := range activities {
		u.Running += a.Running
		u.Seats += a.Seats
		u.Queued += a.Queued
	}
	return u
}

// MeanAge is how long a running request had run when it was seen, on average. They take at least that long.
func MeanAge(activities []evidence.Activity) (age time.Duration) {
	running := Total(activities).Running
	for _, a := range activities {
		if a.Running > 0 {
			age += time.Duration(float64(a.Age) * a.Running / running)
		}
	}
	return age
}

func (u Usage) of(whole Usage) Usage {
	if whole.Running > 0 {
		u.Share = u.Running / whole.Running
	} else if whole.Queued > 0 {
		u.Share = u.Queued / whole.Queued
	}
	return u
}

// Waiting is no work, so it only breaks a tie: the longest queue may be a victim's.
func heavierFirst(a, b Usage) int {
	return cmp.Or(cmp.Compare(b.Running, a.Running), cmp.Compare(b.Queued, a.Queued))
}

// Rank puts the client that takes the most time first.
func Rank(activities []evidence.Activity) []Client {
	whole := Total(activities)
	var ranked, nodes []Client
	var ofNodes []evidence.Activity
	byUser := groupBy(activities, func(a evidence.Activity) string { return a.User })
	for _, user := range slices.Sorted(maps.Keys(byUser)) {
		if c := newClient(user, byUser[user], whole); strings.HasPrefix(user, nodePrefix) {
			nodes, ofNodes = append(nodes, c), append(ofNodes, c.Activities...)
		} else {
			ranked = append(ranked, c)
		}
	}
	if len(nodes) > 1 {
		group := newClient(Nodes, ofNodes, whole)
		group.Members = sorted(nodes)
		nodes = []Client{group}
	}
	return sorted(append(ranked, nodes...))
}

// RankBySeats weighs each running request by the seats that it holds.
func RankBySeats(activities []evidence.Activity) []Client {
	weighed := slices.Clone(activities)
	for i := range weighed {
		weighed[i].Running = weighed[i].Seats
	}
	return Rank(weighed)
}

func sorted(clients []Client) []Client {
	slices.SortStableFunc(clients, func(a, b Client) int { return heavierFirst(a.Usage, b.Usage) })
	return clients
}

func newClient(user string, activities []evidence.Activity, whole Usage) Client {
	c := Client{User: user, Usage: Total(activities).of(whole), Activities: activities}
	for access, alike := range groupBy(activities, func(a evidence.Activity) evidence.Access { return a.Access }) {
		c.Requests = append(c.Requests, Request{access, Total(alike).of(whole), alike})
	}
	slices.SortFunc(c.Requests, func(a, b Request) int {
		return cmp.Or(heavierFirst(a.Usage, b.Usage), cmp.Compare(a.String(), b.String()))
	})
	return c
}

func groupBy[K comparable](activities []evidence.Activity, key func(evidence.Activity) K) map[K][]evidence.Activity {
	groups := map[K][]evidence.Activity{}
	for _, a := range activities {
		groups[key(a)] = append(groups[key(a)], a)
	}
	return groups
}

// Levels are the client's priority levels, the busiest first.
func (c Client) Levels() []string {
	byLevel := groupBy(c.Activities, func(a evidence.Activity) string { return a.PriorityLevel })
	return slices.SortedFunc(maps.Keys(byLevel), func(a, b string) int {
		return cmp.Or(heavierFirst(Total(byLevel[a]), Total(byLevel[b])), cmp.Compare(a, b))
	})
}

// MaxLeading clients get a closer look, if they have leadingShare. A look takes a list, on a server that may have too many already.
const MaxLeading, leadingShare = 3, 0.1

// Leading are the first few of the ranked clients.
func Leading(ranked []Client) []Client {
	n := 0
	for n < min(len(ranked), MaxLeading) && ranked[n].Share >= leadingShare {
		n++
	}
	return ranked[:n]
}

// One node speaks for all of them when it takes this much of their time.
const dominantNode = 0.8

// Narrowed is the one node that accounts for a group of them, or else the client itself.
func (c Client) Narrowed() Client {
	if len(c.Members) > 0 && c.Members[0].Share >= dominantNode*c.Share {
		return c.Members[0]
	}
	return c
}

// ServiceAccount reads a user's name. Any authenticator may make one up, so the parts are checked.
func ServiceAccount(user string) (namespace, name string, ok bool) {
	account, prefixed := strings.CutPrefix(user, "system:serviceaccount:")
	namespace, name, _ = strings.Cut(account, ":")
	return namespace, name, prefixed && len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) == 0
}
