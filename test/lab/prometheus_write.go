package lab

import (
	"bytes"
	"encoding/binary"
	"io"
	"maps"
	"math"
	"net/http"
	"slices"

	"github.com/prometheus/common/model"
	"google.golang.org/protobuf/encoding/protowire"
)

// Write stores series with the times that they carry, by remote write.
func (p *Prometheus) Write(series ...*model.SampleStream) {
	p.lab.T.Helper()
	var request []byte
	for _, stream := range series {
		request = appendMessage(request, 1, timeSeries(stream))
	}
	response, err := http.Post(p.URL+"/api/v1/write", "application/x-protobuf", bytes.NewReader(asSnappy(request)))
	p.lab.Must(err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusNoContent {
		said, _ := io.ReadAll(response.Body)
		p.lab.T.Fatalf("lab: writing to Prometheus: %s: %s", response.Status, said)
	}
}

// timeSeries encodes prometheus.TimeSeries, whose generated code would bring all of Prometheus with it.
func timeSeries(stream *model.SampleStream) (message []byte) {
	for _, name := range slices.Sorted(maps.Keys(stream.Metric)) {
		label := appendMessage(appendMessage(nil, 1, []byte(name)), 2, []byte(stream.Metric[name]))
		message = appendMessage(message, 1, label)
	}
	var sample []byte
	for _, pair := range stream.Values {
		sample = protowire.AppendFixed64(protowire.AppendTag(sample[:0], 1, protowire.Fixed64Type), math.Float64bits(float64(pair.Value)))
		sample = protowire.AppendVarint(protowire.AppendTag(sample, 2, protowire.VarintType), uint64(pair.Timestamp))
		message = appendMessage(message, 2, sample)
	}
	return message
}

func appendMessage(to []byte, field protowire.Number, content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(to, field, protowire.BytesType), content)
}

// asSnappy is a Snappy block of one literal, which compresses nothing.
func asSnappy(content []byte) []byte {
	const literalWithLongLength = 63 << 2
	block := append(binary.AppendUvarint(nil, uint64(len(content))), literalWithLongLength)
	return append(binary.LittleEndian.AppendUint32(block, uint32(len(content)-1)), content...)
}
