package test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

func (s shopLab) execByGet(t *testing.T) {
	s.Grant("peek", "default", lab.Rule("get", "", "pods/exec"))
	peek := s.Kubeconfig(s.User("peek"))
	// The pod is looked up only once the request is authorized.
	authorized := strings.Contains(kubectl(t, s.Lab, peek, "get", "--raw", "/api/v1/namespaces/default/pods/none/exec").stderr, "not found")
	if authorized != (s.Minor() < 35) {
		t.Fatalf("1.%d authorizes an exec by get: %t", s.Minor(), authorized)
	}
	exec := []string{"create", "pods", "--subresource", "exec", "-n", "default"}
	want := map[bool]string{false: "!"}[authorized]
	reqpath(t, s.admin, append([]string{"who-can"}, exec...)...).says(t, 0, want+"User peek", want+"over a WebSocket")
	reqpath(t, peek, append([]string{"whoami-can"}, exec...)...).says(t, 1, want+"it can be done all the same")
	reqpath(t, peek, "whoami-can").says(t, 0, want+"get pods/exec in default: use the credentials")
}

// as136 stands in for 1.36, which the lab lacks. It refuses what is sent as another user, in that release's words.
func (s shopLab) as136(caller string) string {
	proxy := s.Proxy(s.User(caller))
	url := s.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch resource := path.Base(r.URL.Path); {
		case r.Header.Get("Impersonate-User") != "":
			status := apierrors.NewForbidden(schema.GroupResource{Resource: resource}, "", fmt.Errorf(
				`User %q cannot impersonate-on:user-info:create resource %q in API group "" at the cluster scope`, caller, resource)).Status()
			status.Kind, status.APIVersion = "Status", "v1"
			w.WriteHeader(http.StatusForbidden)
			_ = json.NewEncoder(w).Encode(status)
		case resource == "version":
			fmt.Fprint(w, `{"major":"1","minor":"36"}`)
		default:
			w.Header().Del("Content-Type")
			proxy.ServeHTTP(w, r)
		}
	}))
	return s.Kubeconfig(lab.Client{Server: url, CA: s.CA.PEM})
}

func (s shopLab) constrainedImpersonation(t *testing.T) {
	actAs := lab.Rule("impersonate:user-info", "authentication.k8s.io", "users")
	s.Grant("deputy", "", actAs)
	s.Grant("auditor", "", actAs, lab.Rule("create", "authorization.k8s.io", "subjectaccessreviews"))
	s.Grant("writer", "default", lab.Rule("create", "", "configmaps"))
	question := []string{"whoami-can", "create", "configmaps", "--as", "writer"}

	reqpath(t, s.as136("auditor"), question...).says(t, 0, "YES writer may create configmaps", "says nothing about their own", "!refused")
	reqpath(t, s.as136("auditor"), "whoami-can", "delete", "configmaps", "--as", "writer").says(t, 1, "NO writer")
	reqpath(t, s.as136("deputy"), question...).says(t, 2, "That is no denial", "!--as is refused", "!NO writer")
	reqpath(t, s.as136("nobody"), question...).says(t, 2, "--as is refused")
	reqpath(t, s.as136("deputy"), "whoami-can").says(t, 0, "impersonate:user-info users cluster-wide: act as another user")
}
