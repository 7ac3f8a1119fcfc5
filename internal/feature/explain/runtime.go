package explain

import "bytes"

// containerLog takes off what a container runtime puts around each line, and joins the pieces of a long one.
type containerLog struct{ pieces []byte }

// dockerPiece is the size at which Docker cuts a line.
const dockerPiece = 16 << 10

// unwrap returns the program's own line, and the runtime's time for it. It reports false for a piece that is not the last.
func (c *containerLog) unwrap(raw []byte) (line []byte, loggedAt string, complete bool) {
	line, loggedAt, partial := cutRuntimePrefix(raw)
	if partial || c.pieces != nil {
		c.pieces = append(c.pieces, line...)
		if partial && len(c.pieces) < MaxLine {
			return nil, "", false
		}
		line, c.pieces = c.pieces, nil
	}
	return line, loggedAt, true
}

func cutRuntimePrefix(raw []byte) (line []byte, loggedAt string, partial bool) {
	if bytes.HasPrefix(raw, []byte(`{"log":"`)) {
		var docker struct {
			Log  string `json:"log"`
			Time string `json:"time"`
		}
		if fastJSON().Unmarshal(raw, &docker) == nil && docker.Time != "" {
			line, ended := bytes.CutSuffix([]byte(docker.Log), []byte{'\n'})
			return bytes.TrimSuffix(line, []byte{'\r'}), docker.Time, !ended && len(line) >= dockerPiece
		}
	}
	// CRI: "2031-01-01T10:00:00.1Z stderr F line", with P for a piece.
	const tagLength = len("stderr F")
	if len(raw) == 0 || raw[0] < '0' || raw[0] > '9' {
		return raw, "", false
	}
	when, rest, _ := bytes.Cut(raw, []byte{' '})
	switch tag := string(rest[:min(len(rest), tagLength)]); tag {
	case "stdout F", "stderr F", "stdout P", "stderr P":
		return bytes.TrimPrefix(rest[tagLength:], []byte{' '}), string(when), tag[tagLength-1] == 'P'
	}
	return raw, "", false
}
