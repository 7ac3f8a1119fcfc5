// Package evidence is the plain data that probing fills and judging reads.
// Its JSON form is the saved-run format, so fields are only ever added.
package evidence

// APIVersion is that of a saved run, and of every document that the plugin prints.
const APIVersion = "reqpath/v1"
