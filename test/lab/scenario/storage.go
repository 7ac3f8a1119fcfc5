package scenario

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

func slowEtcd(l *lab.Lab, become func(*lab.Lab)) {
	link := l.RelayEtcd()
	become(l.Start())
	link.Requests.Set(slow)
}

func slowCommits(become func(*lab.Lab)) func(*lab.Lab) {
	return func(l *lab.Lab) {
		link := l.RelayEtcd()
		become(l.Start())
		link.Commits.Set(slow)
	}
}

var countedConfigMaps = regexp.MustCompile(`_objects\{.*resource="configmaps"\} [1-9]`)

func fullEtcd(l *lab.Lab) {
	l.Flag("etcd-count-metric-poll-period", "1s")
	l.EtcdFlag("quota-backend-bytes", "4000000")
	admin, filler := l.Caller(l.Start().Client), `{"metadata":{"generateName":"filler-"},"data":{"x":"`+strings.Repeat("x", 500_000)+`"}}`
	l.Eventually("etcd is full", func(ctx context.Context) bool {
		return admin.Send(ctx, http.MethodPost, configMaps, filler) == http.StatusInternalServerError
	})
	l.Eventually("the apiserver has counted the objects", func(ctx context.Context) bool {
		scrape, _ := l.Admin.RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
		return countedConfigMaps.Match(scrape)
	})
}

func slowKMSv1(become func(*lab.Lab)) func(*lab.Lab) {
	return func(l *lab.Lab) {
		plugin := l.KMS("v1")
		become(l.Start())
		delay(plugin)
	}
}

// The apiserver trusts a healthy KMS plugin for this long before it asks again.
const kmsHealthCache = 21 * time.Second

const aesKey = `[{aescbc: {keys: [{name: current, secret: MDEyMzQ1Njc4OWFiY2RlZg==}]}}]`

func undecryptableSecret(l *lab.Lab) {
	l.Encrypt(aesKey)
	l.Start().PutInEtcd("/registry/secrets/default/old", "k8s:enc:aescbc:v1:removed:0123456789abcdef0123456789abcdef")
	time.Sleep(3 * time.Second)
}

var storage = []Scenario{
	{Name: "slow-etcd", Core: true, Cause: Finding{"etcd-slow", stage.Etcd, "etcd"}, Stage: func(l *lab.Lab) { slowEtcd(l, admin) }},
	{Name: "slow-etcd-as-developer", Cause: Finding{"etcd-slow", stage.Etcd, "etcd"}, Stage: func(l *lab.Lab) { slowEtcd(l, developer) }},
	{
		Name: "frozen-etcd", Core: true, Args: []string{"--timeout=10s"}, Cause: Finding{"etcd-unavailable", stage.Etcd, "etcd"},
		Refused: impatient(createConfigMap), Stage: func(l *lab.Lab) { l.Start().FreezeEtcd() },
	},
	{Name: "slow-commits", Core: true, Args: write, Cause: Finding{"etcd-commit-slow", stage.Etcd, "etcd"}, Stage: slowCommits(admin)},
	{Name: "slow-commits-as-developer", Args: write, Cause: Finding{"etcd-commit-slow", stage.Etcd, "etcd"}, Stage: slowCommits(developer)},
	{
		Name: "slow-commits-for-others", Args: window, Cause: Finding{"etcd-commit-slow", stage.Etcd, "etcd"},
		Stage: slowCommits(func(l *lab.Lab) { writers(l, 3) }),
	},
	{
		Name: "etcd-full", Args: write, Cause: Finding{"etcd-no-space", stage.Etcd, "etcd"},
		Says: []string{"the database is", "the largest kinds are", "compaction does not free: delete configmaps"}, Refused: createConfigMap, Stage: fullEtcd,
	},
	{
		Name: "etcd-full-for-others", Refused: createConfigMap, Cause: Finding{"etcd-no-space", stage.Etcd, "etcd"},
		Stage: then(fullEtcd, func(l *lab.Lab) { writers(l, 2) }),
	},

	{Name: "slow-kms", Args: write, Cause: Finding{"encryption-slow", stage.Encryption, "vault"}, Stage: slowKMSv1(admin)},
	{Name: "slow-kms-as-developer", Args: write, Cause: Finding{"encryption-slow", stage.Encryption, ""}, Stage: slowKMSv1(developer)},
	{
		Name: "kms-v1-down-as-developer", Refused: createSecret, Args: write, Cause: Finding{"kms-down", stage.Encryption, ""},
		Stage: func(l *lab.Lab) {
			plugin := l.KMS("v1")
			developer(l.Start())
			down(plugin)
		},
	},
	{
		Name: "slow-kms-v2", Cause: Finding{"encryption-slow", stage.Encryption, "vault"},
		Stage: func(l *lab.Lab) {
			plugin := l.KMS("v2")
			l.Start()
			delay(plugin)
			time.Sleep(kmsHealthCache)
		},
	},
	{
		Name: "kms-down", Args: write, Cause: Finding{"kms-down", stage.Encryption, "vault"},
		Says: []string{"writes may still pass", "the backend is down"},
		Stage: func(l *lab.Lab) {
			plugin := l.KMS("v2")
			l.Start()
			down(plugin)
			time.Sleep(kmsHealthCache)
		},
	},
	{
		Name: "undecryptable-secret", Cause: Finding{"undecryptable", stage.Encryption, ""}, Refused: []string{"get", "secret", "old"},
		Stage: undecryptableSecret,
	},
	{Name: "encrypted", Args: write, Says: []string{"aescbc"}, Stage: then(func(l *lab.Lab) { l.Encrypt(aesKey) }, start)},

	{
		Name: "late-watch", Args: write, Cause: Finding{"watch-slow", stage.Watch, "watch cache"},
		Stage: func(l *lab.Lab) {
			lag := l.RelayEtcdWatches()
			l.Start()
			lag.Set(2 * time.Second)
		},
	},
	{
		Name: "dropped-watchers", Args: window, Cause: Finding{"watchers-dropped", stage.Watch, "configmaps"},
		Maybe: []Finding{{"hot-loop", stage.Concurrency, "configmaps"}},
		Stage: func(l *lab.Lab) {
			l.Start().Apply("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: busy}")
			other := l.Caller(l.Client)
			l.Traffic(6, 0, func(ctx context.Context) {
				other.Ignore(ctx, configMaps+"?watch=true&resourceVersion=0", 2*time.Second)
			})
			l.Traffic(1, 20*time.Millisecond, func(ctx context.Context) {
				other.Send(ctx, http.MethodPatch, configMaps+"/busy", fmt.Sprintf(`{"data":{"x":"%020000d"}}`, time.Now().UnixNano()))
			})
		},
	},
	{
		Name: "conflict-storm", Args: []string{"--window=2s"}, Also: []Finding{{"conflict-storm", stage.Concurrency, "configmaps"}},
		Stage: func(l *lab.Lab) { conflicts(l.Start(), 1) },
	},
}

// conflicts keeps a client updating a ConfigMap, with a stale version once in every so many tries.
func conflicts(l *lab.Lab, every int) {
	l.Apply("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: contested}")
	other, tries := l.Caller(l.Client), 0
	l.Traffic(1, 20*time.Millisecond, func(ctx context.Context) {
		patch := `{"data":{"x":"y"}}`
		if tries++; tries%every == 0 {
			patch = `{"metadata":{"resourceVersion":"1"}}`
		}
		other.Send(ctx, http.MethodPatch, configMaps+"/contested", patch)
	})
}
