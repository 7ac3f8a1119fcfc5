package probeset

import "fmt"

// FinalizerRemoval is the JSON patch that removes one finalizer, and fails if another has taken its place.
func FinalizerRemoval(index int, name string) string {
	path := fmt.Sprintf("/metadata/finalizers/%d", index)
	return fmt.Sprintf(`[{"op":"test","path":%q,"value":%q},{"op":"remove","path":%q}]`, path, name, path)
}
