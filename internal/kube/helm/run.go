package helm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/kube/execplugin"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

const maxPipedValues = 32 << 20

var majorVersion = text.Lazy(`(?m)^v([34])\.\d`)

// storageKinds are the values of HELM_DRIVER that keep releases in the cluster. The SQL driver writes as soon as it connects.
var storageKinds = map[string]string{"": "Secret", "secret": "Secret", "secrets": "Secret", "configmap": "ConfigMap", "configmaps": "ConfigMap"}

func storageKind() string { return storageKinds[os.Getenv("HELM_DRIVER")] }

// Prepare checks that there is a Helm that can be followed. It talks to no cluster.
func (c *Command) Prepare(ctx context.Context) error {
	if storageKind() == "" {
		return errors.New("HELM_DRIVER must be secret or configmap")
	}
	if _, err := exec.LookPath(c.program); err != nil {
		return fmt.Errorf("%s is not installed, or not on PATH", c.program)
	}
	out, _ := c.run(ctx, []string{"version", "--short"})
	found := majorVersion().FindSubmatch(out)
	if found == nil {
		return fmt.Errorf("%s version does not say that it is Helm 3 or 4", c.program)
	}
	c.major = int(found[1][0] - '0')
	return nil
}

// ReadPipedValues keeps a values file that is stdin or a pipe, since the chart may be rendered twice.
func (c *Command) ReadPipedValues(stdin io.Reader) (err error) {
	for i, f := range c.flags {
		if f.name != "values" && f.name != "set-file" {
			continue
		}
		entries := strings.Split(f.value, ",")
		for j, entry := range entries {
			path := entry
			if f.name == "set-file" {
				_, path, _ = strings.Cut(entry, "=")
			}
			if info, err := os.Stat(path); path != "-" && (err != nil || info.Mode()&os.ModeNamedPipe == 0) {
				continue
			}
			if c.piped != nil {
				return errors.New("only one of Helm's values files can be stdin or a pipe")
			}
			if c.piped, err = readOnce(path, stdin); err != nil {
				return err
			}
			entries[j] = strings.TrimSuffix(entry, path) + "-"
		}
		c.flags[i].value = strings.Join(entries, ",")
	}
	return nil
}

func readOnce(path string, source io.Reader) ([]byte, error) {
	if path != "-" {
		pipe, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer pipe.Close()
		source = pipe
	}
	content, err := io.ReadAll(io.LimitReader(source, maxPipedValues+1))
	if len(content) > maxPipedValues {
		return nil, errors.New("the piped values are larger than the limit of " + text.Bytes(maxPipedValues))
	}
	return content, err
}

// run returns what Helm printed. Its error is Helm's own message, which may quote values: only refusalIn and mistakeIn may repeat it.
func (c *Command) run(ctx context.Context, args []string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, c.program, args...)
	execplugin.EndWithChildren(cmd)
	cmd.Env = slices.Concat(os.Environ(), []string{"HELM_DEBUG=false"})
	if token := c.value("kube-token"); token != "" {
		cmd.Env = append(cmd.Env, "HELM_KUBETOKEN="+token)
	}
	var stdout, stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(c.piped), &stdout, &stderr
	err := cmd.Run()
	if _, message, said := strings.Cut("\n"+stderr.String(), "\nError: "); err != nil && said {
		err = errors.New(strings.TrimSpace(message))
	}
	return stdout.Bytes(), err
}
