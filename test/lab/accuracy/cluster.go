package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/test/lab"
	"github.com/reqpath/kubectl-reqpath/test/lab/scenario"
)

// balanced is the number of apiservers behind the balancer.
const balanced = 3

// cluster is a control plane with a switch for every fault. It stages one draw at a time.
type cluster struct {
	base                     *lab.Lab
	authn, authz, kms, audit *lab.Backend
	// etcd has a link for each apiserver.
	etcd []*lab.EtcdLink
	// events delays the watches of the first apiserver.
	events *lab.Knob
}

const auditByGroup = `rules:
- {level: Metadata, userGroups: [` + string(auditEverything) + `]}
- {level: None, nonResourceURLs: ["*"]}
- {level: Metadata, userGroups: [` + string(auditUsual) + `], omitStages: [RequestReceived]}
- {level: None}`

// Each kind of user is a group with these rights.
const rights = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: admins}
roleRef: {kind: ClusterRole, name: cluster-admin}
subjects: [{kind: Group, name: ` + string(admin) + `}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: developers}
rules:
- apiGroups: ["", apps]
  resources: [configmaps, secrets, pods, deployments, events]
  verbs: [get, list, watch, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: developers}
roleRef: {kind: Role, name: developers}
subjects: [{kind: Group, name: ` + string(developer) + `}]
---
# The server has few seats, and global-default would fill up behind any other fault.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: people}
spec:
  matchingPrecedence: 600
  priorityLevelConfiguration: {name: workload-low}
  rules:
  - subjects: [{kind: Group, group: {name: ` + string(admin) + `}}, {kind: Group, group: {name: ` + string(developer) + `}}]
    resourceRules: [{verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}]
    nonResourceRules: [{verbs: ["*"], nonResourceURLs: ["*"]}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {a: b}`

func startCluster(t lab.T, apiservers int) *cluster {
	l := lab.New(t)
	link, events := l.RelayEtcdAndWatches()
	c := &cluster{
		base: l, authn: l.TokenWebhook(), authz: l.AuthorizationWebhook("Webhook,RBAC"), kms: l.KMS("v1"),
		audit: l.AuditWebhook("blocking", auditByGroup), etcd: []*lab.EtcdLink{link}, events: events,
	}
	scenario.FewSeats(l)
	l.Start().Apply(rights)
	for len(c.etcd) < apiservers {
		c.etcd = append(c.etcd, l.RelayEtcd())
		l.AddAPIServer()
	}
	return c
}

// staging is a draw on a cluster. What it breaks is mended when its lab's T ends.
type staging struct {
	*lab.Lab
	*cluster
	draw
	// apiservers are the addresses of those that the user reaches.
	apiservers []string
}

// stage sets the incident up, and returns the user's kubeconfig.
func (c *cluster) stage(t lab.T, d draw) string {
	s := &staging{Lab: c.base.With(t), cluster: c, draw: d, apiservers: []string{c.base.Address()}}
	if d.Path == balancer {
		s.apiservers = s.Addresses()
	}
	s.forgetLastDraw()
	s.installInnocents()
	if d.Busy {
		s.startTraffic()
	}
	s.layPath()
	for _, kind := range faultKinds {
		for _, f := range d.Faults {
			if f.Name == kind.name {
				kind.begin(s, f)
			}
		}
	}
	// A new name gets past the apiserver's caches of tokens and of the authorizer's answers.
	name, groups := fmt.Sprint("user-", d.Seed), []string{string(d.User), string(d.Audit), scenario.Tenants}
	client := s.Lab.User(name, groups...)
	if d.Token {
		client.Pair, client.Token = lab.KeyPair{}, lab.TokenOf(name, groups...)
	}
	return s.Kubeconfig(client)
}

func (s *staging) forgetLastDraw() {
	admin := s.Caller(s.Client)
	// A webhook's own removal may have timed out behind a slow etcd, and a survivor would make this draw's truth false.
	for _, kind := range []string{"mutating", "validating"} {
		s.Eventually("no webhook is left", func(ctx context.Context) bool {
			return admin.Send(ctx, http.MethodDelete, "/apis/admissionregistration.k8s.io/v1/"+kind+"webhookconfigurations", "") == http.StatusOK
		})
	}
	for _, address := range s.apiservers {
		server := s.Caller(s.At(address).Client)
		s.Eventually("the apiserver has recovered", func(ctx context.Context) bool {
			started := time.Now()
			ready := server.Send(ctx, http.MethodGet, "/readyz", "") == http.StatusOK
			apiServiceGone := server.Send(ctx, http.MethodGet, scenario.DeadAPI, "") == http.StatusNotFound
			return ready && apiServiceGone && time.Since(started) < surelySlow/2
		})
		s.At(address).ResetMetrics()
	}
}

func (s *staging) installInnocents() {
	var mutating, validating []lab.Webhook
	for _, innocent := range innocents[:s.Innocents] {
		if innocent.mutating {
			mutating = append(mutating, scenario.Tidy(innocent.Webhook))
		} else {
			validating = append(validating, scenario.Tidy(innocent.Webhook))
		}
	}
	s.Mutating(mutating...)
	s.Validating(validating...)
}

// startTraffic has other clients read, list and write through each apiserver, at about 20 requests a second in all.
func (s *staging) startTraffic() {
	const configMaps = "/api/v1/namespaces/default/configmaps"
	pause := time.Duration(len(s.apiservers)) * 300 * time.Millisecond
	for _, address := range s.apiservers {
		other := s.Caller(s.At(address).User(fmt.Sprint("controller-", s.Seed), string(admin), string(s.Audit)))
		s.Traffic(2, pause, func(ctx context.Context) {
			other.Send(ctx, http.MethodGet, configMaps+"?limit=10", "")
			// Objects of their own, since writes to one would conflict.
			name := strings.ToLower(rand.Text())
			other.Send(ctx, http.MethodPost, configMaps, `{"metadata":{"name":"`+name+`"}}`)
			other.Send(ctx, http.MethodDelete, configMaps+"/"+name, "")
		})
	}
}
