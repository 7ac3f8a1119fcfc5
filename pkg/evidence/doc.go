// Package evidence is the plain data that probing fills and judging reads.
// Its JSON form is the saved-run format, so fields are only ever added.
package evidence
