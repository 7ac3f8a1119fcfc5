package render

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
)

func upperCase(status diagnose.Status) string { return strings.ToUpper(string(status)) }

// statusWord capitalises what needs attention, so that it stands out without colour.
func statusWord(status diagnose.Status) string {
	if status == diagnose.OK || status == diagnose.Unknown {
		return string(status)
	}
	return upperCase(status)
}

func duration(seconds *float64) string {
	if seconds == nil {
		return "-"
	}
	return text.Duration(time.Duration(math.Round(*seconds*1e6)) * time.Microsecond)
}

func utc(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }

// numberOr words a number that is absent when it is zero.
func numberOr(n int, absent string) string {
	if n == 0 {
		return absent
	}
	return strconv.Itoa(n)
}

func phaseOf(id diagnose.StageID) string { return strings.TrimSuffix(id.Name(), " admission") }

// each maps items to strings.
func each[T any](items []T, word func(T) string) []string {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = word(item)
	}
	return words
}

// groupByReason words each reason once, as "names: reason", in the order of first use. It lists at most limit names for each.
func groupByReason[T any](items []T, limit int, describe func(T) (name, reason string)) []string {
	names := map[string][]string{}
	var reasons []string
	for _, item := range items {
		name, reason := describe(item)
		if names[reason] == nil {
			reasons = append(reasons, reason)
		}
		names[reason] = append(names[reason], name)
	}
	return each(reasons, func(reason string) string { return text.List(text.Distinct(names[reason]), limit) + ": " + reason })
}
