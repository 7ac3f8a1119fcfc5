package saved

import (
	"fmt"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// An entry of a list takes hundreds of bytes in memory, though {} takes two in the file. So size alone is no limit.
const (
	maxSize       = 128 << 20
	maxListLength = 100_000
	maxEntries    = 1_000_000
	maxValues     = 8_000_000
)

// checkLimits counts without decoding. Write and Read both use it, so whatever is saved opens again.
func checkLimits(content []byte) error {
	if len(content) > maxSize {
		return fmt.Errorf("it is larger than the limit of %s", text.Bytes(maxSize))
	}
	const notAList = -1
	// open has the length so far of each list around this byte, and notAList for each object.
	open := []int32{notAList}
	var entries, values int
	var inString, escaped bool
	for _, b := range content {
		length := &open[len(open)-1]
		switch {
		case escaped:
			escaped = false
		case b == '"':
			inString = !inString
		case inString:
			escaped = b == '\\'
		case b == '{':
			open = append(open, notAList)
			values++
		case b == '[':
			open = append(open, 1)
			entries++
		case (b == '}' || b == ']') && len(open) > 1:
			open = open[:len(open)-1]
		case b == ',' && *length == notAList:
			values++
		case b == ',':
			*length++
			entries++
		}
		switch {
		case *length > maxListLength:
			return fmt.Errorf("it has a list longer than the limit of %d entries", maxListLength)
		case entries > maxEntries:
			return fmt.Errorf("its lists are over the limit of %d entries in all", maxEntries)
		case values > maxValues:
			return fmt.Errorf("it is over the limit of %d fields", maxValues)
		}
	}
	return nil
}
