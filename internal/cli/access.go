package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/reqpath/kubectl-reqpath/internal/feature/access/inquiry"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/model/rbac"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/render"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// accessFlags are those that whoami-can and who-can share.
type accessFlags struct {
	subresource   string
	allNamespaces bool
	timeout       time.Duration
	output        *choice
}

func addAccessFlags(a *app, cmd *cobra.Command, allNamespacesUsage string) *accessFlags {
	f := &accessFlags{output: addOutput(cmd)}
	cmd.Flags().StringVar(&f.subresource, "subresource", "", "Subresource, such as exec, log or scale")
	cmd.Flags().BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, allNamespacesUsage)
	cmd.Flags().DurationVar(&f.timeout, "timeout", evidence.DefaultTimeout, "Deadline for the whole command")
	cmd.ValidArgsFunction = completing(a.questionWords)
	_ = cmd.RegisterFlagCompletionFunc("subresource", completing(a.subresourceWords))
	return f
}

func (f *accessFlags) question(args []string) (rbac.Typed, error) {
	switch {
	case len(args) == 3:
		return rbac.Typed{}, fmt.Errorf("a name follows a slash: %s", command.New("%s %s/%s", args...))
	case len(args) != 2:
		return rbac.Typed{}, errors.New("a question is a verb and a resource or URL, such as: get pods")
	}
	typed := rbac.Typed{Verb: args[0], Target: args[1], Subresource: f.subresource}
	return typed, typed.Validate()
}

// inquire opens a session under the deadline, has ask use it, and prints the answer.
func inquire[Answer any](ctx context.Context, a *app, flags *accessFlags, draw func(io.Writer, Answer, render.Style) error,
	ask func(context.Context, *inquiry.Inquirer) (Answer, error)) (answer Answer, err error) {
	if flags.timeout <= 0 {
		return answer, errors.New("--timeout must be more than zero")
	}
	target, err := a.cluster()
	if err != nil {
		return answer, err
	}
	cluster, err := session.Open(target.config)
	if err != nil {
		return answer, err
	}
	defer cluster.Close()
	credential, deadline := cluster.Client().LogIn(ctx, flags.timeout)
	bounded, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	progress := a.startProgress()
	inquirer, err := inquiry.Open(bounded, cluster, credential, inquiry.Options{
		Namespace: target.namespace, NamespaceGiven: target.namespaceGiven, AllNamespaces: flags.allNamespaces,
		OtherNamespaces: a.contextNamespaces(target.context), As: target.config.Impersonate, Progress: progress.show,
	})
	if err == nil {
		answer, err = ask(bounded, inquirer)
	}
	progress.show("")

	if err == nil {
		err = printDocument(a, flags.output, answer, draw)
	}
	if ctx.Err() != nil {
		return answer, exitInterrupted
	}
	if rejected, ok := errors.AsType[*inquiry.RejectedError](err); ok {
		a.explainRejection(rejected, target.flags)
		return answer, exitUsage
	}
	return answer, err
}

// contextNamespaces lists the namespaces of the contexts that share a cluster with the current one.
func (a *app) contextNamespaces(current string) []string {
	config, _ := a.kube.ToRawKubeConfigLoader().RawConfig()
	var namespaces []string
	for _, other := range config.Contexts {
		if own := config.Contexts[current]; own != nil && other.Cluster == own.Cluster && other.Namespace != "" {
			namespaces = append(namespaces, other.Namespace)
		}
	}
	return namespaces
}

func (a *app) explainRejection(rejected *inquiry.RejectedError, clusterFlags []string) {
	fmt.Fprintln(a.ErrOut, "error: 401 Unauthorized:", text.Inert(rejected.Summary))
	for _, line := range rejected.Evidence {
		fmt.Fprintln(a.ErrOut, " ", text.Inert(line))
	}
	for _, next := range rejected.Next {
		fmt.Fprintln(a.ErrOut, "  next:", next.For(clusterFlags))
	}
}
