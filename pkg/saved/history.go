package saved

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const historyKind = "SavedHistory"

type historyDocument struct {
	header
	History *evidence.History `json:"history"`
}

// WriteHistory encodes a history in the newest format. It refuses one that could not be read back.
func WriteHistory(w io.Writer, history *evidence.History) error {
	content, err := json.Marshal(historyDocument{header{evidence.APIVersion, historyKind, formatVersion}, history})
	if err != nil {
		return err
	}
	content = append(content, '\n')
	if err := checkLimits(content); err != nil {
		return fmt.Errorf("%w: shorten the range", err)
	}
	_, err = w.Write(content)
	return err
}

// ReadHistory decodes a history that this or an earlier release wrote.
func ReadHistory(r io.Reader) (*evidence.History, error) {
	var whole historyDocument
	if err := decode(r, historyKind, &whole); err != nil {
		return nil, err
	}
	if whole.History == nil || !whole.History.Until.After(whole.History.Since) {
		return nil, errors.New("it is damaged, and holds no history")
	}
	if err := validateOptions(whole.History.Settings, whole.History.Flags); err != nil {
		return nil, fmt.Errorf("it is damaged: %w", err)
	}
	return whole.History, nil
}
