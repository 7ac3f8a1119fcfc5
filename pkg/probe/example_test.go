package probe_test

import (
	"context"
	"fmt"
	"log"

	"k8s.io/client-go/rest"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/probe"
)

// A fault of the cluster is a report, not an error. Here nothing listens at the server's address.
func ExampleRun() {
	config := &rest.Config{Host: "https://127.0.0.1:1"}
	run, err := probe.Run(context.Background(), config, probe.Options{Namespace: "shop"})
	if err != nil {
		log.Fatal(err)
	}
	printCause(run, diagnose.Judge(run))
	// Output: shop: fail in network, server-unreachable
}

func printCause(run *evidence.Run, report *diagnose.Report) {
	if cause := report.Cause; cause != nil {
		fmt.Printf("%s: %s in %s, %s\n", run.Target.Namespace, report.Status, cause.Stage, cause.ID)
	}
}
