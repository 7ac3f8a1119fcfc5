package access

import (
	"testing"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

func TestJudgeDryRun(t *testing.T) {
	for _, c := range []struct {
		code    int
		message string
		want    Outcome
	}{
		{403, `pods "p" is forbidden: exceeded quota: q, requested: pods=1, used: pods=2, limited: pods=2`, Refused},
		{422, `pods "p" is forbidden: ValidatingAdmissionPolicy 'v' with binding 'b' denied request: no`, Refused},
		{403, `pods "p" is forbidden: some plugin of the vendor says no`, Refused},
		{400, `admission webhook "w.example.com" does not support dry run`, Inconclusive},
		{422, `Pod "P" is invalid: metadata.name: Invalid value: "P": must be lower case`, Inconclusive},
		{429, `Too many requests, please try again later.`, Inconclusive},
		{504, `Timeout: request did not complete within requested timeout - context deadline exceeded`, Inconclusive},
		{0, "no answer after 30s", Inconclusive},
	} {
		got := JudgeDryRun("a sample Pod", evidence.Exchange{Code: c.code, Message: c.message, FromAPIServer: c.code != 0})
		if got.Outcome != c.want {
			t.Errorf("%s: want %s, got %+v", c.message, c.want, got)
		}
	}
}
