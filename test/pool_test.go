package test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

func TestAPolicyDoesNotReachTheNextBorrower(t *testing.T) {
	t.Parallel()
	var pool lab.Pool
	defer pool.Close()
	create := func(ctx context.Context, l *lab.Lab) int {
		return l.Caller(l.Client).Send(ctx, http.MethodPost, "/api/v1/namespaces/default/configmaps?dryRun=All", `{"metadata":{"name":"x"}}`)
	}
	t.Run("with a policy", func(t *testing.T) {
		l := pool.New(t)
		version := l.EnablePolicies()
		l.Start().Apply(strings.ReplaceAll(freeze, "k8s.io/v1", "k8s.io/"+version))
		l.Eventually("the policy is enforced", func(ctx context.Context) bool { return create(ctx, l) == http.StatusUnprocessableEntity })
	})
	t.Run("after it", func(t *testing.T) {
		if code := create(t.Context(), pool.New(t).Start()); code != http.StatusCreated {
			t.Errorf("a create got %d", code)
		}
	})
}
