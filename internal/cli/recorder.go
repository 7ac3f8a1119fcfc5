package cli

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/reqpath/kubectl-reqpath/internal/feature/monitor"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/saved"
)

// recorder is the monitor's --save-dir. It does nothing without a folder.
type recorder struct {
	folder, limitFlag string
	limit             int64
	// Findings that begin together share the file of their run.
	lastRun  *evidence.Run
	lastPath string
}

// Names begin with the time, so that they sort by age. Only files with such names are ever deleted.
const recordingTime = "20060102T150405.000Z"

var recordingName = regexp.MustCompile(`^reqpath-\d{8}T\d{6}\.\d{3}Z-.+\.json$`)

func (r *recorder) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&r.folder, "save-dir", "", "Save the run to this folder when a finding begins or changes, for diagnose --from")
	cmd.Flags().StringVar(&r.limitFlag, "save-limit", "100Mi", "Delete the oldest runs in --save-dir beyond this total size")
	_ = cmd.MarkFlagDirname("save-dir")
}

func (r *recorder) prepare(given func(flag string) bool) error {
	limit, err := resource.ParseQuantity(r.limitFlag)
	switch {
	case err != nil || limit.CmpInt64(1) < 0:
		return fmt.Errorf("--save-limit: %q is not a size such as 100Mi", r.limitFlag)
	case r.folder == "" && (given("save-limit") || given("save-dir")):
		return errors.New("--save-dir needs a folder")
	}
	r.limit = limit.Value()
	return makeFolder(r.folder)
}

// record saves the run behind a change, and notes the file in it.
func (r *recorder) record(change *monitor.Change) error {
	if r.folder == "" || change.Run == nil {
		return nil
	}
	if change.Run != r.lastRun {
		name := fmt.Sprintf("reqpath-%s-%s-%s.json", change.Time.Format(recordingTime), fileNameFor(change.Context), change.Finding.ID)
		path := filepath.Join(r.folder, name)
		if err := r.save(path, change.Run); err != nil {
			return err
		}
		r.lastRun, r.lastPath = change.Run, path
	}
	change.Saved = r.lastPath
	return nil
}

func (r *recorder) save(path string, run *evidence.Run) error {
	var content bytes.Buffer
	if err := saved.Write(&content, run); err != nil {
		return fmt.Errorf("cannot save to %s: %w", path, err)
	}
	size := int64(content.Len())
	if size > r.limit {
		return fmt.Errorf("a run of %s is not saved, since --save-limit is %s", text.Bytes(size), text.Bytes(r.limit))
	}
	// Somebody may have emptied the recorder by deleting its folder.
	if err := makeFolder(r.folder); err != nil {
		return err
	}
	return errors.Join(r.keepNewest(r.limit-size), writeRun(path, run))
}

// keepNewest deletes the recordings, of this monitor or an earlier one, that do not fit in room.
func (r *recorder) keepNewest(room int64) error {
	entries, err := os.ReadDir(r.folder)
	for _, entry := range slices.Backward(entries) {
		info, gone := entry.Info()
		if gone != nil || !info.Mode().IsRegular() || !recordingName.MatchString(entry.Name()) {
			continue
		}
		if room -= info.Size(); room < 0 {
			err = errors.Join(err, os.Remove(filepath.Join(r.folder, entry.Name())))
		}
	}
	return err
}
