package lab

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
