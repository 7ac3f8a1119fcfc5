package cli

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
)

// makeFolder finds a mistyped folder for saved runs before the runs, and not after them. It takes "" for none.
func makeFolder(path string) error {
	if path == "" {
		return nil
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return fmt.Errorf("cannot save to the folder %s: %w", path, errors.Unwrap(err))
	}
	return checkWritable(filepath.Join(path, "run.json"))
}

var (
	// Capitals are not plain, since some file systems do not tell them from small letters.
	plainFileName  = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]*$`)
	unsafeInFile   = regexp.MustCompile(`^[^A-Za-z0-9]|[^A-Za-z0-9._-]`)
	windowsDevices = regexp.MustCompile(`^(con|prn|aux|nul|com\d|lpt\d)$`)
)

// This leaves room for a time and a check within the 255 bytes that file systems allow.
const longestFileName = 120

// fileNameFor is a context's name if that is safe in any folder, and otherwise a sanitised name with a hash.
func fileNameFor(context string) string {
	if plainFileName.MatchString(context) && len(context) <= longestFileName && !windowsDevices.MatchString(context) {
		return context
	}
	sanitised, digest := unsafeInFile.ReplaceAllString(context, "_"), sha256.Sum256([]byte(context))
	return fmt.Sprintf("%s-%x", sanitised[:min(len(sanitised), longestFileName)], digest[:4])
}
