package recorded

import (
	"encoding/json"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"
)

// Tape is what a Prometheus scraped of the lab's apiservers through some incidents, frame by frame. A frame is one scrape of each.
type Tape struct {
	// Calm is a stretch before the first incident.
	Calm      Frames
	Incidents []Incident
	Tracks    []Track
}

// Frames is a stretch of a tape. Frame n is scraped between n and n+1.
type Frames struct{ From, To float64 }

// Incident is a fault, and the finding that it should give.
type Incident struct {
	Frames
	Check, Culprit string
}

// Track is one series. It has nil for a frame that lacks it.
type Track struct {
	Labels model.Metric
	Values []*float64
}

const tapePath = "series/incidents" + suffix

// Incidents returns the tape that "make record-history" replaces.
func Incidents(t testing.TB) (tape Tape) {
	t.Helper()
	if err := json.Unmarshal(Recording{path: tapePath}.unpack(t), &tape); err != nil {
		t.Fatal(err)
	}
	return tape
}

// Add files samples under their frames.
func (t *Tape) Add(series model.Matrix, frameOf func(time.Time) float64, frames int) {
	for _, stream := range series {
		track := Track{stream.Metric, make([]*float64, frames)}
		for _, sample := range stream.Values {
			if frame := int(frameOf(sample.Timestamp.Time())); frame < frames && !math.IsNaN(float64(sample.Value)) {
				track.Values[frame] = new(float64(sample.Value))
			}
		}
		t.Tracks = append(t.Tracks, track)
	}
}

// Store makes this the recorded tape. Root is the top of the source tree.
func (t Tape) Store(root string) error {
	content, err := json.Marshal(t)
	path := filepath.Join(root, "test/lab/recorded", tapePath)
	if err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755)); err != nil {
		return err
	}
	return pack(path, content)
}

// Showing places a tape in a longer time, and fills the rest by repeating its calm frames.
type Showing struct {
	// TapeStart is when the tape's first frame is due. Each frame lasts Every.
	Since, TapeStart, Until time.Time
	Every                   time.Duration
}

// At is the time of a place on the tape.
func (s Showing) At(frame float64) time.Time {
	return s.TapeStart.Add(time.Duration(frame * float64(s.Every)))
}

// Play gives the series of a showing one after another, as a Prometheus would have stored them.
func (t Tape) Play(s Showing, store func(*model.SampleStream)) {
	byInstance := func(metric string) map[model.LabelValue]Track {
		tracks := map[model.LabelValue]Track{}
		for _, track := range t.Tracks {
			if track.name() == metric {
				tracks[track.Labels[model.InstanceLabel]] = track
			}
		}
		return tracks
	}
	ups, starts := byInstance("up"), byInstance(processStart)
	for _, track := range t.Tracks {
		instance := track.Labels[model.InstanceLabel]
		store(t.play(s, track, ups[instance], starts[instance].restart()))
	}
}

const processStart = "process_start_time_seconds"

func (t Tape) play(s Showing, track, up Track, restart int) *model.SampleStream {
	stream := &model.SampleStream{Metric: track.Labels.Clone()}
	growth, calm := track.growth(), int(t.Calm.To-t.Calm.From)
	isCounter, isStart := track.isCounter(), track.name() == processStart
	total, exists := 0.0, false
	for place := -int(s.TapeStart.Sub(s.Since) / s.Every); s.At(float64(place + 1)).Before(s.Until); place++ {
		frame := place
		if place < 0 || place >= len(track.Values) {
			frame = int(t.Calm.From) + (place%calm+calm)%calm
		}
		value := track.Values[frame]
		if total += growth[frame]; place == restart {
			total, exists = 0, false
			if value != nil {
				total = *value
			}
		}
		exists = exists || value != nil
		switch scraped := up.Values[frame] != nil && *up.Values[frame] == 1; {
		case isCounter && exists && scraped:
			value = &total
		case isStart && scraped && place >= restart:
			value = new(float64(s.At(float64(restart)).Unix()))
		case isStart && scraped:
			value = new(float64(s.Since.AddDate(0, 0, -1).Unix()))
		}
		if value != nil {
			at := model.TimeFromUnixNano(s.At(float64(place) + 0.5).UnixNano())
			stream.Values = append(stream.Values, model.SamplePair{Timestamp: at, Value: model.SampleValue(*value)})
		}
	}
	return stream
}

func (t Track) name() string { return string(t.Labels[model.MetricNameLabel]) }

func (t Track) isCounter() bool {
	endings := []string{"_total", "_count", "_sum", "_bucket", "_attempts"}
	return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(t.name(), ending) })
}

// growth is how much a counter grew in each frame. What it had in the first was counted before the tape.
func (t Track) growth() []float64 {
	growth, last := make([]float64, len(t.Values)), 0.0
	for frame, value := range t.Values {
		if value == nil {
			continue
		}
		if frame > 0 {
			growth[frame] = max(*value-last, 0)
		}
		last = *value
	}
	return growth
}

// restart is the first frame in which a process's start time is a later one.
func (t Track) restart() int {
	for frame, value := range t.Values {
		if value != nil && t.Values[0] != nil && *value > *t.Values[0]+2 {
			return frame
		}
	}
	return math.MaxInt
}
