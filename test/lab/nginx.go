package lab

import (
	"net"
	"net/http"
	"os/exec"
	"os/user"
	"strings"
	"sync"
	"text/template"
	"time"
)

const nginxRelease = "1.30.0"

// Nginx is a gateway that ends TLS. It passes bearer tokens on, and no client certificate.
type Nginx struct {
	// Backends get the requests in turn, whatever connection they came on. The default is every apiserver of the lab.
	Backends []string
	// OwnMetrics answers /metrics with the gateway's own, as Rancher does.
	OwnMetrics bool
	// OnlyAPI answers 404 for every path that does not begin with /api.
	OnlyAPI bool
	// SlowFirst holds all requests until this long after the first, as a gateway does that checks a login or opens a tunnel.
	SlowFirst time.Duration
	// SlowBody sends each answer's headers at once, and its body this much later.
	SlowBody time.Duration
	// Buffers leaves proxy_buffering on, as it is by default.
	Buffers bool
	// HTTP10 talks HTTP/1.0 to the apiservers, as nginx long did by default. It then buffers a watch's events too.
	HTTP10 bool
}

var nginxConfig = template.Must(template.New("").Parse(`
user {{.User}};
daemon off;
master_process off;
pid {{.Dir}}/nginx.pid;
events {}
http {
	access_log off;
	client_max_body_size 0;
	client_body_buffer_size 4m;
	client_body_temp_path {{.Dir}}/nginx;
	proxy_temp_path {{.Dir}}/nginx;
	fastcgi_temp_path {{.Dir}}/nginx;
	scgi_temp_path {{.Dir}}/nginx;
	uwsgi_temp_path {{.Dir}}/nginx;
	upstream apiservers {
		{{range .Backends}}server {{.}} max_fails=0;{{end}}
		keepalive 32;
	}
	server {
		listen {{.Address}} ssl;
		http2 on;
		ssl_certificate {{.Cert}};
		ssl_certificate_key {{.Key}};
		proxy_http_version {{if .HTTP10}}1.0{{else}}1.1{{end}};
		proxy_set_header Connection "";
		proxy_buffering {{if .Buffers}}on{{else}}off{{end}};
		proxy_next_upstream off;
		location {{if .OnlyAPI}}/api{{else}}/{{end}} { proxy_pass https://apiservers; }
		{{if .OnlyAPI}}location / { return 404; }{{end}}
		{{if .OwnMetrics}}location = /metrics {
			default_type "text/plain; version=0.0.4";
			return 200 "{{.Metrics}}";
		}{{end}}
	}
}`))

// gatewayMetrics are what any Go program exports, an apiserver too.
const gatewayMetrics = `# TYPE go_goroutines gauge
go_goroutines 412
# TYPE process_start_time_seconds gauge
process_start_time_seconds 1.7e+09
# TYPE rest_client_requests_total counter
rest_client_requests_total{code=\"200\",method=\"GET\"} 9120
`

// BehindNginx starts a real nginx before the apiservers. The lab's client goes through it from then on.
func (l *Lab) BehindNginx(gateway Nginx) {
	l.T.Helper()
	binary, err := nginxBinary()
	l.Must(err)
	if gateway.Backends == nil {
		gateway.Backends = l.Addresses()
	}
	if gateway.SlowFirst > 0 || gateway.SlowBody > 0 {
		gateway.Backends = l.delayingHops(gateway)
	}
	reserved := l.Listen()
	address := reserved.Addr().String()
	pair := l.CA.Issue(Validity{}, "gateway")
	cert, key := l.File("nginx-*.crt", string(pair.Cert)), l.File("nginx-*.key", string(pair.Key))
	var config strings.Builder
	l.Must(nginxConfig.Execute(&config, struct {
		Nginx
		User, Dir, Address, Cert, Key, Metrics string
	}{gateway, l.ownUserAndGroup(), l.Dir, address, cert, key, gatewayMetrics}))

	cmd := exec.Command(binary, "-p", l.Dir, "-e", "stderr", "-c", l.File("nginx-*.conf", config.String()))
	l.startProgram(cmd, reserved, func() bool {
		connection, err := net.Dial("tcp", address)
		return err == nil && connection.Close() == nil
	})
	l.Client.Server = "https://" + address
}

// ownUserAndGroup keeps an nginx that root starts from looking for the group "nobody", which Debian lacks.
func (l *Lab) ownUserAndGroup() string {
	me, err := user.Current()
	l.Must(err)
	group, err := user.LookupGroupId(me.Gid)
	l.Must(err)
	return me.Username + " " + group.Name
}

// delayingHops puts a proxy before each backend, since nginx has no directive that waits.
func (l *Lab) delayingHops(gateway Nginx) (addresses []string) {
	firstRequest := sync.OnceFunc(func() { time.Sleep(gateway.SlowFirst) })
	for _, backend := range gateway.Backends {
		proxy := l.Proxy(Client{Server: "https://" + backend, CA: l.CA.PEM})
		hop := l.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			firstRequest()
			proxy.ServeHTTP(lateBody{w, gateway.SlowBody}, r)
		}))
		addresses = append(addresses, strings.TrimPrefix(hop, "https://"))
	}
	return addresses
}

type lateBody struct {
	http.ResponseWriter
	delay time.Duration
}

func (w lateBody) WriteHeader(code int) {
	w.ResponseWriter.WriteHeader(code)
	_ = http.NewResponseController(w.ResponseWriter).Flush()
	time.Sleep(w.delay)
}

// Unwrap lets the proxy flush a watch's events.
func (w lateBody) Unwrap() http.ResponseWriter { return w.ResponseWriter }

var nginxBinary = sync.OnceValues(func() (string, error) {
	return findProgram("nginx", nginxRelease, "sbin", "1.25.1")
})
