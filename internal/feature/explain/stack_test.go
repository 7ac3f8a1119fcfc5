package explain

import (
	"strings"
	"testing"

	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
)

func TestAStackTraceTellsWhoseErrorItIs(t *testing.T) {
	frame := func(file string) string {
		return `  File "/usr/lib/python3/site-packages/` + file + "\", line 47, in read\n    chunk = next(stream)\n"
	}
	const (
		traceback = "Traceback (most recent call last):\n"
		cutOff    = "urllib3.exceptions.ProtocolError: ('Connection broken: IncompleteRead(0 bytes read)')\n"
		refused   = "ConnectionRefusedError: [Errno 111] Connection refused\n"
		strict    = "ValueError: Invalid value for `type`, must not be `None`\n"
		handshake = "javax.net.ssl.SSLException: Unsupported or unrecognized SSL message\n"
	)
	watch, deep := frame("kubernetes/watch/watch.py"), strings.Repeat(frame("urllib3/response.py"), maxEntryLines)
	okhttp := strings.Repeat("\tat okhttp3.internal.http.RealInterceptorChain.proceed(RealInterceptorChain.kt:109)\n", 40)
	for name, c := range map[string]struct {
		input string
		want  classify.Kind
	}{
		"Python":                     {traceback + watch + cutOff, classify.WatchDropped},
		"far below the client":       {traceback + watch + deep + cutOff, classify.WatchDropped},
		"chained":                    {traceback + deep + refused + "\nDuring handling:\n\n" + traceback + watch + cutOff, classify.WatchDropped},
		"not the next error":         {traceback + watch + cutOff + refused, classify.WatchDropped},
		"not another library's":      {traceback + frame("requests/api.py") + cutOff, ""},
		"not an operator's own":      {traceback + frame("kopf/_core/actions/execution.py") + frame("redis/connection.py") + refused, ""},
		"Java, far above the client": {handshake + okhttp + "\tat io.kubernetes.client.openapi.ApiClient.execute\n", classify.HandshakeFailed},
		"not another Java library's": {handshake + "\tat org.postgresql.Driver.connect(Driver.java:1)\n", ""},
		"an answer that is too new":  {traceback + watch + strict, classify.Undecodable},
	} {
		e := New(Options{})
		if err := e.Read(strings.NewReader(c.input)); err != nil {
			t.Fatal(err)
		}
		found := e.Report().Explanations
		if c.want == "" && len(found) > 0 || c.want != "" && (len(found) != 1 || found[0].ID != c.want || found[0].Count != 1) {
			t.Errorf("%s: want %q once, got %+v", name, c.want, found)
		}
	}
}
