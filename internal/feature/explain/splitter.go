package explain

import "bytes"

// splitter ends lines at LF, CRLF or a progress bar's CR, and drops those longer than MaxLine.
type splitter struct {
	// searched is how much of the pending line is known to hold no line end.
	searched int
	// tooLong is set from when a line passes the limit until the caller has seen its end.
	tooLong bool
}

func (s *splitter) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := s.searched + lineEnd(data[s.searched:])
	ended := end < len(data) && (data[end] == '\n' || end+1 < len(data))
	s.tooLong = s.tooLong || end > MaxLine
	s.searched = 0
	switch {
	case ended && bytes.HasPrefix(data[end:], []byte("\r\n")):
		return end + 2, data[:end], nil
	case ended:
		return end + 1, data[:end], nil
	case atEOF && (len(data) > 0 || s.tooLong):
		return len(data), data[:end], nil
	case s.tooLong:
		return end, nil, nil
	}
	s.searched = end
	return 0, nil, nil
}

// lineEnd is the index of the first CR or LF, or the length. bytes.IndexAny is ten times slower.
func lineEnd(data []byte) int {
	const step = 4096
	for start := 0; start < len(data); start += step {
		piece, _, lf := bytes.Cut(data[start:min(start+step, len(data))], []byte{'\n'})
		if piece, _, cr := bytes.Cut(piece, []byte{'\r'}); cr || lf {
			return start + len(piece)
		}
	}
	return len(data)
}
