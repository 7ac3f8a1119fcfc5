package saved_test

import (
	"bytes"
	"fmt"
	"log"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/saved"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// A program saves a run, opens it later, and judges it. A real run comes from probe.Run.
func Example() {
	run := &evidence.Run{
		Started: time.Date(2026, 1, 1, 3, 0, 0, 0, time.UTC),
		Target:  evidence.Target{Server: "https://localhost:6443", Namespace: "shop"},
		Probes: []evidence.Probe{{Kind: evidence.ProbeVersion, Subject: "/version", Exchange: evidence.Exchange{
			Broken:  true,
			Message: "dial tcp 127.0.0.1:6443: connect: connection refused",
			Dial:    &evidence.Dial{StoppedAt: evidence.DialTCP},
		}}},
	}
	var file bytes.Buffer
	if err := saved.Write(&file, run); err != nil {
		log.Fatal(err)
	}

	opened, err := saved.Read(&file)
	if err != nil {
		log.Fatal(err)
	}
	report := diagnose.Judge(opened)
	if report.Cause.Stage == stage.Network {
		fmt.Println("page the network team:", report.Cause.ID)
	}
	for _, row := range report.Stages {
		if row.ID == stage.Etcd {
			fmt.Println(row.ID.Title(), "is", row.Status)
		}
	}
	// Output:
	// page the network team: server-unreachable
	// stage 9, etcd is unknown
}
