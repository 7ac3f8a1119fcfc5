package saved

import (
	"errors"
	"fmt"
	"slices"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// chains keeps each admission chain once, since most objects of a long manifest meet the same webhooks.
type chains struct {
	Distinct [][]evidence.Link `json:"distinct"`
	// OfWrite has an index into Distinct for each write, in the order of the objects.
	OfWrite []int `json:"ofWrite"`
}

// takeChains returns a copy of run whose writes have no chains, and those chains.
func takeChains(run *evidence.Run) (*evidence.Run, *chains) {
	if run == nil || run.Manifest == nil {
		return run, nil
	}
	run = new(*run)
	run.Manifest = new(*run.Manifest)
	run.Manifest.Objects = slices.Clone(run.Manifest.Objects)
	for i, object := range run.Manifest.Objects {
		if object.Write != nil {
			run.Manifest.Objects[i].Write = new(*object.Write)
		}
		if object.Pods != nil {
			run.Manifest.Objects[i].Pods = new(*object.Pods)
		}
	}
	taken, indexes := &chains{}, map[string]int{}
	for _, write := range run.Manifest.Writes() {
		key := fmt.Sprintf("%#v", write.Chain)
		if _, known := indexes[key]; !known {
			indexes[key] = len(taken.Distinct)
			taken.Distinct = append(taken.Distinct, write.Chain)
		}
		taken.OfWrite, write.Chain = append(taken.OfWrite, indexes[key]), nil
	}
	return run, taken
}

// maxLinks bounds the work of judging, which shared chains could otherwise multiply at no cost in the file.
const maxLinks = 5_000_000

// check fails for chains that cannot be those of the run, or are too many.
func (c *chains) check(run *evidence.Run) error {
	if c == nil {
		return nil
	}
	unknown := func(index int) bool { return index < 0 || index >= len(c.Distinct) }
	if run.Manifest == nil || len(run.Manifest.Writes()) != len(c.OfWrite) || slices.ContainsFunc(c.OfWrite, unknown) {
		return errors.New("it is damaged: its admission chains do not fit its objects")
	}
	links := 0
	for _, index := range c.OfWrite {
		links += len(c.Distinct[index])
	}
	if links > maxLinks {
		return fmt.Errorf("its writes meet more than the limit of %d webhooks in all", maxLinks)
	}
	return nil
}

// restore gives each write its chain back.
func (c *chains) restore(run *evidence.Run) {
	if c != nil {
		for i, write := range run.Manifest.Writes() {
			write.Chain = c.Distinct[c.OfWrite[i]]
		}
	}
}
