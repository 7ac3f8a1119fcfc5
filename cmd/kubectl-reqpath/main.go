// Command kubectl-reqpath finds where the Kubernetes API is slow or refuses requests.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/reqpath/kubectl-reqpath/internal/cli"
)

func main() {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	// SIGHUP is a dropped SSH connection. Under nohup, it stays ignored.
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	// With this, a log line to a closed pipe is an error, and does not end the process before its clean-up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	context.AfterFunc(ctx, func() {
		// Clean-up must outlive the terminal. Both the kernel and the shell send a hang-up.
		signal.Ignore(syscall.SIGHUP)
		// The first Ctrl-C prints what is known; a second one ends the process.
		stop()
	})
	os.Exit(cli.Run(ctx, os.Args[1:], genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}))
}
