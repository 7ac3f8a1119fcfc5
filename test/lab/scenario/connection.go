package scenario

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// elsewhere points the client at something that is not the lab's apiserver.
func elsewhere(l *lab.Lab, server string) {
	l.Client = lab.Client{Server: server, CA: l.CA.PEM, Token: "not-a-real-token"}
}

func script(l *lab.Lab, body string) string {
	path := l.File("login-*", "#!/bin/sh\n"+body+"\n")
	l.Must(os.Chmod(path, 0o700))
	return path
}

func page(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Server", "nginx")
		w.Header().Set("Content-Type", "text/html")
		w.WriteHeader(code)
		fmt.Fprintf(w, "<html><head><title>%d %s</title></head></html>", code, http.StatusText(code))
	}
}

var connection = []Scenario{
	{
		Name: "plugin-missing", Cause: Finding{"credential-plugin-failed", stage.Client, "no-such-login"}, Says: []string{"not installed"},
		Refused: createConfigMap,
		Stage:   func(l *lab.Lab) { l.Client = lab.Client{Server: "https://" + lab.ClosedPort, Plugin: "no-such-login"} },
	},
	{
		Name: "plugin-fails", Cause: Finding{"credential-plugin-failed", stage.Client, ""}, Says: []string{"exit code 3"},
		Refused: createConfigMap,
		Stage: func(l *lab.Lab) {
			l.Client = lab.Client{Server: "https://" + lab.ClosedPort, Plugin: script(l, "exit 3")}
		},
	},
	{
		Name: "plugin-slow", Cause: Finding{"credential-plugin-slow", stage.Client, ""},
		Stage: func(l *lab.Lab) {
			l.TokenWebhook()
			operator(l.Start())
			const credential = `{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"from-the-plugin"}}`
			l.Client.Pair, l.Client.Plugin = lab.KeyPair{}, script(l, "sleep 2.2; echo '"+credential+"'")
		},
	},
	{
		Name: "closed-port", Core: true, Cause: Finding{"server-unreachable", stage.Network, lab.ClosedPort},
		Says: []string{"refuses connections"}, Refused: createConfigMap,
		Stage: func(l *lab.Lab) { elsewhere(l, "https://"+lab.ClosedPort) },
	},
	{
		Name: "silent-port", Refused: impatient(createConfigMap), Args: []string{"--timeout=3s"},
		Cause: Finding{"server-unreachable", stage.Network, ""}, Says: []string{"never answers"},
		Stage: func(l *lab.Lab) { elsewhere(l, "https://"+l.Listen().Addr().String()) },
	},
	{
		Name: "silent-server", Refused: impatient(createConfigMap), Args: []string{"--timeout=3s"},
		Cause: Finding{"server-silent", stage.Network, ""},
		Stage: func(l *lab.Lab) {
			elsewhere(l, l.Serve(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })))
		},
	},
	{
		Name: "proxy-refuses", Cause: Finding{"server-unreachable", stage.Network, ""}, Says: []string{"does not connect us"},
		Refused: createConfigMap,
		Stage: func(l *lab.Lab) {
			elsewhere(l, "https://"+lab.ClosedPort)
			l.Client.Proxy = l.ServePlain(page(http.StatusForbidden))
		},
	},
	{
		Name: "balancer-502", Cause: Finding{"not-an-apiserver", stage.Network, "nginx"}, Refused: createConfigMap,
		Stage: func(l *lab.Lab) { elsewhere(l, l.Serve(page(http.StatusBadGateway))) },
	},
	{
		Name: "not-kubernetes", Refused: []string{"get", "pods"}, Cause: Finding{"not-an-apiserver", stage.Network, ""},
		Says: []string{"is not a Kubernetes API server"},
		Stage: func(l *lab.Lab) {
			elsewhere(l, l.Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"version":"3"}`) })))
		},
	},
	{
		Name: "firewall-blocks-writes", Refused: createConfigMap, Cause: Finding{"not-an-apiserver", stage.Network, "nginx"},
		Says: []string{"answers 403"},
		Stage: func(l *lab.Lab) {
			l.Gateway(l.Start().Client, func(w http.ResponseWriter, r *http.Request) bool {
				blocked := r.Method == http.MethodPost && strings.Contains(r.URL.Path, "/namespaces/")
				if blocked {
					page(http.StatusForbidden)(w, r)
				}
				return blocked
			})
		},
	},
	{
		Name: "slow-gateway", Cause: Finding{"network-slow", stage.Network, ""},
		Stage: then(start, slowGateway),
	},
	{
		Name: "slow-link", Cause: Finding{"network-slow", stage.Network, ""}, Says: []string{"a round trip"},
		Stage: func(l *lab.Lab) { l.Start().Link(lab.Distant(1100 * time.Millisecond)) },
	},
	{
		Name: "wrong-ca", Core: true, Cause: Finding{"tls-rejected", stage.TLS, "certificate authority"}, Refused: createConfigMap,
		Stage: func(l *lab.Lab) { l.Start().Client.CA = l.NewAuthority("old-ca").PEM },
	},
	{
		Name: "wrong-server-name", Cause: Finding{"tls-rejected", stage.TLS, "server name"}, Says: []string{"localhost"},
		Refused: createConfigMap,
		Stage:   func(l *lab.Lab) { l.Start().Client.ServerName = "api.example.com" },
	},
	{
		Name: "expired-serving-certificate", Cause: Finding{"tls-rejected", stage.TLS, "serving certificate"},
		Says: []string{"expired 3 days ago"}, Refused: createConfigMap,
		Stage: func(l *lab.Lab) {
			l.ServeCertificate(l.CA.Issue(lab.Expired, "kube-apiserver"))
			l.Start()
		},
	},
}
