package scenario

import (
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

var watches = []Scenario{
	{
		Name: "nginx-buffers-watches", Cause: Finding{"watch-blocked", stage.Watch, "nginx"}, Says: []string{"does not open", "proxy_buffering off"},
		Stage: tokenUser(start, apply(settings), operator, nginx(lab.Nginx{Buffers: true})),
	},
	{
		Name: "nginx-buffers-events", Args: write, Cause: Finding{"watch-blocked", stage.Watch, "nginx"}, Says: []string{"until the server ends it"},
		Stage: tokenUser(start, apply(settings), operator, nginx(lab.Nginx{Buffers: true, HTTP10: true})),
	},
	{
		Name: "watch-cache-stuck", Cause: Finding{"watch-cache-stale", stage.Watch, "watch cache"}, Says: []string{"is stuck behind etcd"},
		Stage: func(l *lab.Lab) {
			lag := l.RelayEtcdWatches()
			l.Start()
			lag.Set(time.Hour)
			l.Apply(settings)
		},
	},
	{
		Name: "etcd-restored-under-the-apiserver", Core: true, OwnControlPlane: true,
		Cause: Finding{"watch-cache-stale", stage.Watch, "watch cache"}, Says: []string{"is ahead of etcd"},
		Stage: func(l *lab.Lab) {
			restore := l.Start().BackUpEtcd()
			createMany(l, 100, configMaps, `{"metadata":{"generateName":"lost-"}}`)
			restore()
		},
	},
}
