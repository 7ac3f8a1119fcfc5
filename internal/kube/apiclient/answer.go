package apiclient

import (
	"io"
	"net/http"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// A refusal can echo a whole object, and the server accepts objects of 3 MiB.
const maxRefusal = 8 << 20

// readAnswer notes the headers, then hands a success to read or notes the refusal.
func readAnswer(exchange *evidence.Exchange, response *http.Response, read func(*http.Response) error) error {
	header := response.Header
	exchange.Code = response.StatusCode
	exchange.ServerHeader = header.Get("Server")
	exchange.FlowSchemaUID = header.Get("X-Kubernetes-PF-FlowSchema-UID")
	if location, err := response.Location(); err == nil {
		exchange.Location = location.Host + location.Path
	}
	if date, err := http.ParseTime(header.Get("Date")); err == nil {
		exchange.Date = date.UTC()
	}
	warnings, _ := utilnet.ParseWarningHeaders(header.Values("Warning"))
	for _, warning := range warnings {
		exchange.Warnings = append(exchange.Warnings, warning.Text)
	}
	exchange.FromAPIServer = header.Get("Audit-Id") != "" || exchange.FlowSchemaUID != ""

	if response.StatusCode < http.StatusMultipleChoices {
		// Some gateways drop the apiserver's headers, so its media types count as well.
		exchange.FromAPIServer = exchange.FromAPIServer || kubernetesTypes.MatchString(header.Get("Content-Type"))
		return read(response)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxRefusal))
	noteRefusal(exchange, body)
	return err
}

var kubernetesTypes = regexp.MustCompile(`^(application/json|application/vnd\.|text/plain)`)

func noteRefusal(exchange *evidence.Exchange, body []byte) {
	decoded, _ := runtime.Decode(scheme.Codecs.UniversalDeserializer(), body)
	status, isStatus := decoded.(*metav1.Status)
	if !isStatus {
		exchange.Message = strings.TrimSpace(string(body))
		// A failing /readyz is plain text, and must be known without its headers too.
		exchange.FromAPIServer = exchange.FromAPIServer || strings.HasSuffix(exchange.Message, "readyz check failed")
		return
	}
	exchange.FromAPIServer, exchange.Message = true, status.Message
	if status.Details == nil {
		return
	}
	for _, cause := range status.Details.Causes {
		exchange.Causes = append(exchange.Causes, evidence.Cause{Type: string(cause.Type), Field: cause.Field, Message: cause.Message})
	}
}
