package explain

import (
	"bytes"

	"sigs.k8s.io/yaml"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

var (
	yamlExportKey  = text.Lazy(`(?:^|[\r\n])(?:- |  )?(?:protoPayload: *[\r\n]|(?:AuditId|auditID|logStreamName|textPayload|log_s): )`)
	yamlRecordList = text.Lazy(`^` + recordListKeys + `:\s*$`)
	// At the margin of an export stand only the separator, items and keys. WARNING: is no key.
	yamlMargin = text.Lazy(`^(?:---|- |[a-z]\w*:(?: |$))`)
)

// isYAMLExport knows what gcloud prints by default, and az and aws with -o yaml.
func isYAMLExport(head []byte) bool { return yamlExportKey().Match(head) }

// yamlRecords cuts YAML into its documents and top-level list items, so that an export of any size is decoded a record at a time.
type yamlRecords struct {
	// take gets each record as JSON, and other each line that is none of the YAML.
	take, other func(content []byte, line int)

	pending []byte
	line    int
	// isItem is true when the pending record is an item of a list, and opensList when the last line was the key of such a list.
	isItem, opensList bool
}

func (y *yamlRecords) add(line []byte, number int) {
	atMargin := len(line) > 0 && line[0] != ' '
	separates := bytes.HasPrefix(line, []byte("---"))
	// A record's own lists may stand at the margin too.
	startsItem := bytes.HasPrefix(line, []byte("- ")) && (len(y.pending) == 0 || y.isItem || y.opensList)
	y.opensList = yamlRecordList().Match(line)
	switch {
	case atMargin && line[0] == '#':
		return
	case atMargin && !yamlMargin().Match(line), !atMargin && len(y.pending) == 0:
		y.other(line, number)
		return
	case separates || startsItem || atMargin && y.isItem:
		y.flush()
	}
	if len(y.pending) == 0 {
		y.line, y.isItem = number, startsItem
	}
	if !separates && len(y.pending) <= MaxLine {
		y.pending = append(append(y.pending, line...), '\n')
	}
}

func (y *yamlRecords) flush() {
	if len(y.pending) == 0 {
		return
	}
	if y.isItem {
		// Without its dash, the item is a document.
		y.pending[0] = ' '
	}
	record, err := yaml.YAMLToJSON(y.pending)
	if err != nil || len(y.pending) > MaxLine {
		// This is counted as any record that was cut off.
		record = []byte("{")
	}
	y.take(record, y.line)
	y.pending = y.pending[:0]
}
