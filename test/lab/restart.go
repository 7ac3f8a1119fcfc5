package lab

import (
	"context"
	"os"
	"path/filepath"
)

// StopAPIServer kills the first apiserver, and returns what starts it again at the same address. The lab must not be borrowed.
func (l *Lab) StopAPIServer() (start func()) {
	server := l.servers[0]
	l.signal(server.Path, "KILL")
	_ = server.Stop()
	return func() {
		l.T.Helper()
		l.Must(server.Start())
		l.connect(server.HostPort())
	}
}

// RestartAPIServer kills the apiserver at a place of Addresses, and starts it again on the same port. The lab must not be borrowed.
func (l *Lab) RestartAPIServer(place int) {
	l.T.Helper()
	server := l.servers[place]
	l.signal(server.Path, "KILL")
	_ = server.Stop()
	l.Must(server.Start())
}

// ThawEtcd lets a frozen etcd go on.
func (l *Lab) ThawEtcd() { l.signal(l.etcd.Path, "CONT") }

// BackUpEtcd copies etcd's data, and returns what restores that under the running apiservers. The lab must not be borrowed.
func (l *Lab) BackUpEtcd() (restore func()) {
	backup := filepath.Join(l.Dir, "etcd-backup")
	l.signal(l.etcd.Path, "STOP")
	l.Must(os.CopyFS(backup, os.DirFS(l.etcd.DataDir)))
	l.ThawEtcd()
	return func() {
		l.signal(l.etcd.Path, "KILL")
		_ = l.etcd.Stop()
		l.Must(os.RemoveAll(l.etcd.DataDir))
		l.Must(os.Rename(backup, l.etcd.DataDir))
		l.Must(l.etcd.Start())
		l.Eventually("the apiserver has etcd again", func(ctx context.Context) bool {
			return l.Admin.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error() == nil
		})
	}
}
