package load

import (
	"reflect"
	"testing"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

func TestParseOccupants(t *testing.T) {
	got := parseOccupants([]byte(`PriorityLevelName, FlowSchemaName, UserName, Verb
exempt,            <none>,         <none>,   <none>
narrow,            tenants,        ana,      get
narrow,            tenants,        job,      list
narrow,            tenants,        job,      list
`))
	if want := []evidence.Occupant{{PriorityLevel: "narrow", User: "job", Requests: 2}, {PriorityLevel: "narrow", User: "ana", Requests: 1}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}
