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
