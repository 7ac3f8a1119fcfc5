// Package saved writes the evidence of a run or a history as --save does, and reads every format version back.
package saved

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	kind = "SavedRun"
	// formatVersion rises when an older reader would misjudge a file. Each version keeps a fixture in testdata.
	formatVersion = 3
)

type header struct {
	APIVersion    string `json:"apiVersion"`
	Kind          string `json:"kind"`
	FormatVersion int    `json:"formatVersion"`
}

// document is written with an evidence.Run, and read with a storedRun.
type document[Run any] struct {
	header
	Run    *Run    `json:"run"`
	Chains *chains `json:"chains,omitempty"`
}

// Write encodes a run in the newest format. It writes nothing that Read would refuse as too large.
func Write(w io.Writer, run *evidence.Run) error {
	run, chains := takeChains(run)
	var content bytes.Buffer
	whole := document[evidence.Run]{header{evidence.APIVersion, kind, formatVersion}, run, chains}
	if err := json.NewEncoder(&content).Encode(whole); err != nil {
		return err
	}
	if err := cmp.Or(checkLimits(content.Bytes()), chains.check(run)); err != nil {
		return err
	}
	_, err := content.WriteTo(w)
	return err
}

// Read decodes a run that this or an earlier release wrote.
func Read(r io.Reader) (*evidence.Run, error) {
	var whole document[storedRun]
	if err := decode(r, kind, &whole); err != nil {
		return nil, err
	}
	if whole.Run == nil || whole.Run.Started.IsZero() {
		return nil, errors.New("it is damaged, and holds no run")
	}
	run := whole.Run.upgrade(whole.FormatVersion)
	if err := whole.Chains.check(run); err != nil {
		return nil, err
	}
	whole.Chains.restore(run)
	if err := validate(run); err != nil {
		return nil, fmt.Errorf("it is damaged: %w", err)
	}
	return run, nil
}

// savedBy is the command that writes, and reads, each kind of file.
var savedBy = map[string]string{kind: "diagnose", historyKind: "history"}

func decode[T any](r io.Reader, wanted string, whole *T) error {
	content, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxSize+1))
	if err != nil {
		return err
	}
	if err := checkLimits(content); err != nil {
		return err
	}
	// The header is read alone first, since a newer run may not fit our types.
	var head header
	var syntax *json.SyntaxError
	switch err := json.Unmarshal(content, &head); {
	case errors.As(err, &syntax) && strings.HasPrefix(syntax.Error(), "unexpected end"):
		return errors.New("it is empty or cut off")
	case syntax != nil:
		return fmt.Errorf("it is not a saved run: its JSON breaks at byte %d", syntax.Offset)
	case head.APIVersion == evidence.APIVersion && (head.Kind == "Report" || head.Kind == "History"):
		return errors.New("it is a report, not a saved run: write one with --save")
	case head.Kind != wanted && savedBy[head.Kind] != "":
		return fmt.Errorf("it was saved by another command: open it with kubectl reqpath %s --from", savedBy[head.Kind])
	case err != nil || head.Kind != wanted || head.FormatVersion < 1:
		return fmt.Errorf("it is not a run saved by kubectl reqpath %s --save", savedBy[wanted])
	case head.FormatVersion > formatVersion:
		return fmt.Errorf("it has format version %d, which is newer than this release: upgrade the plugin", head.FormatVersion)
	}
	if err := json.Unmarshal(content, whole); err != nil {
		return fmt.Errorf("it is damaged: %w", err)
	}
	return nil
}
