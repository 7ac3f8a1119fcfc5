package explain

import (
	"bytes"
	"encoding/csv"
	"slices"
	"strings"
	"time"
)

// tableHeader is that of the AKSAudit table, saved as CSV.
type tableHeader struct {
	delimiter rune
	// columns are in lower case, and without the " [UTC]" that the portal adds to times.
	columns []string
}

// headerOf is nil for any other line. Spreadsheets also save with semicolons or tabs.
func headerOf(line []byte) *tableHeader {
	const longestHeader = 2048
	if len(line) > longestHeader || bytes.IndexByte(line, '{') >= 0 || !namesAuditID(line) {
		return nil
	}
	for _, delimiter := range ",;\t" {
		header := &tableHeader{delimiter: delimiter}
		for _, name := range header.cells(line) {
			header.columns = append(header.columns, strings.TrimSuffix(strings.ToLower(strings.TrimSpace(name)), " [utc]"))
		}
		if slices.Contains(header.columns, "auditid") && slices.Contains(header.columns, "stage") {
			return header
		}
	}
	return nil
}

func namesAuditID(line []byte) bool {
	return bytes.Contains(line, []byte("uditId")) || bytes.Contains(line, []byte("uditid")) || bytes.Contains(line, []byte("AUDITID"))
}

// cells is nil for a line that is no CSV.
func (h *tableHeader) cells(line []byte) []string {
	reader := csv.NewReader(bytes.NewReader(line))
	reader.Comma, reader.TrimLeadingSpace = h.delimiter, h.delimiter != '\t'
	cells, err := reader.Read()
	if err != nil {
		return nil
	}
	return cells
}

// row decodes one line under a header. Its cells hold compact JSON, so none spans lines.
func (d decoder) row(header *tableHeader, line []byte) lineKind {
	if len(bytes.Trim(line, " ,;\t\"")) == 0 {
		return eventLine
	}
	cells := header.cells(line)
	if !bytes.ContainsRune(line, header.delimiter) {
		return textLine
	}
	if len(cells) < len(header.columns) {
		return brokenLine
	}
	cell := func(column string) string {
		if i := slices.Index(header.columns, column); i >= 0 {
			return strings.TrimSpace(cells[i])
		}
		return ""
	}
	row := aksRow{
		AuditID: cell("auditid"), Stage: cell("stage"), RequestURI: cell("requesturi"), Verb: cell("verb"), UserAgent: cell("useragent"),
		Received: portalTime(cell("requestreceivedtime")), Ended: portalTime(cell("stagereceivedtime")),
		User: rawJSON(cell("user")), ObjectRef: rawJSON(cell("objectref")), Status: rawJSON(cell("responsestatus")),
		Annotations: rawJSON(cell("annotations")),
	}
	return d.take(row.event())
}

// portalTime rewrites the way in which the Azure portal exports a time, and leaves any other as it is.
func portalTime(written string) string {
	if at, err := time.Parse("1/2/2006, 3:04:05 PM", written); err == nil {
		return at.Format("2006-01-02T15:04:05.000000Z07:00")
	}
	return written
}
