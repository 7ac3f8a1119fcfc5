// Package exposition decodes an answer in Prometheus's protobuf or text format into our series.
package exposition

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

const (
	// maxScrape bounds a decompressed answer; a large cluster's text is a fifth of it.
	maxScrape = 256 << 20
	// maxSeries bounds one series, or one line of text.
	maxSeries = 1 << 20
	// maxKeptText bounds the text that is held to be parsed at once.
	maxKeptText = 64 << 20
)

var errTooLarge = fmt.Errorf("the metrics are larger than the limit of %d MiB", maxScrape>>20)

// visitor takes the series of the families that it wants.
type visitor struct {
	wants func(family string) bool
	visit func(family string, metric *dto.Metric)
}

func decode(body io.Reader, header http.Header, v visitor) error {
	limited := &io.LimitedReader{R: body, N: maxScrape + 1}
	reader := bufio.NewReaderSize(limited, 64<<10)
	var err error
	if expfmt.ResponseFormat(header).FormatType() == expfmt.TypeProtoDelim {
		err = decodeProtobuf(reader, v)
	} else {
		err = decodeText(reader, v)
	}
	if limited.N == 0 {
		return errTooLarge
	}
	return err
}

// Field numbers of io.prometheus.client.MetricFamily.
const nameField, metricField protowire.Number = 1, 4

// decodeProtobuf walks each family field by field, unlike expfmt's decoder, so
// that an unwanted one is never decoded and a wanted one is never whole in memory.
func decodeProtobuf(reader *bufio.Reader, v visitor) error {
	var buffer []byte
	for {
		size, err := binary.ReadUvarint(reader)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err == nil && size > maxScrape:
			return errTooLarge
		case err == nil:
			err = decodeFamily(reader, int(size), &buffer, v)
		}
		if err != nil {
			return fmt.Errorf("reading protobuf metrics: %w", err)
		}
	}
}

func decodeFamily(reader *bufio.Reader, left int, buffer *[]byte, v visitor) error {
	var name string
	for left > 0 {
		head, _ := reader.Peek(min(left, 2*binary.MaxVarintLen64))
		field, kind, tagSize := protowire.ConsumeTag(head)
		if tagSize < 0 {
			return protowire.ParseError(tagSize)
		}
		// A family's fields are all varints or length-delimited.
		size, sizeSize := protowire.ConsumeVarint(head[tagSize:])
		if kind == protowire.VarintType {
			size = 0
		}
		left -= tagSize + sizeSize
		if sizeSize < 0 || left < 0 || size > uint64(min(left, maxSeries)) {
			return errors.New("a field is cut off or too long")
		}
		left -= int(size)
		_, _ = reader.Discard(tagSize + sizeSize)
		*buffer = append((*buffer)[:0], make([]byte, size)...)
		if _, err := io.ReadFull(reader, *buffer); err != nil {
			return err
		}
		switch field {
		case nameField:
			name = string(*buffer)
			if !v.wants(name) {
				_, err := reader.Discard(left)
				return err
			}
		case metricField:
			var metric dto.Metric
			if err := proto.Unmarshal(*buffer, &metric); err != nil {
				return err
			}
			v.visit(name, &metric)
		}
	}
	return nil
}

// decodeText hands expfmt only the lines of wanted families.
func decodeText(reader io.Reader, v visitor) error {
	var kept bytes.Buffer
	lines := bufio.NewScanner(reader)
	lines.Buffer(nil, maxSeries)
	for lines.Scan() {
		if line := lines.Bytes(); wantsLine(line, v.wants) {
			kept.Write(line)
			kept.WriteByte('\n')
		}
		if kept.Len() > maxKeptText {
			return fmt.Errorf("the metrics that we use are larger than the limit of %d MiB for text", maxKeptText>>20)
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("reading text metrics: %w", err)
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(&kept)
	if err != nil {
		return fmt.Errorf("reading text metrics: %w", err)
	}
	for name, family := range families {
		for _, metric := range family.GetMetric() {
			v.visit(name, metric)
		}
	}
	return nil
}

func wantsLine(line []byte, wants func(string) bool) bool {
	name := bytes.TrimPrefix(line, []byte("# TYPE "))
	if end := bytes.IndexAny(name, "{ "); end >= 0 {
		name = name[:end]
	}
	for _, suffix := range []string{"", "_bucket", "_sum", "_count"} {
		if family, ok := bytes.CutSuffix(name, []byte(suffix)); ok && wants(string(family)) {
			return true
		}
	}
	return false
}

func label(metric *dto.Metric, name string) string {
	for _, pair := range metric.GetLabel() {
		if pair.GetName() == name {
			return pair.GetValue()
		}
	}
	return ""
}

// value is that of a counter, gauge or untyped series: the other two read as zero.
func value(metric *dto.Metric) float64 {
	return metric.GetCounter().GetValue() + metric.GetGauge().GetValue() + metric.GetUntyped().GetValue()
}
