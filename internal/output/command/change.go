package command

import (
	"encoding/json"

	"sigs.k8s.io/yaml"
)

// Patch is a strategic merge patch of an object, which is written as TYPE/NAME. A long one is YAML on several lines.
func Patch[Body any](namespace, object string, body Body) Command {
	patch := Kubectl(namespace, "patch %s", object)
	encoded, err := json.Marshal(body)
	if err == nil && len(encoded) <= longestPatch {
		return patch.Then("-p %s", string(encoded))
	}
	if encoded, err = yaml.Marshal(body); err != nil {
		return Command{}
	}
	return patch.ThenText("-p", string(encoded))
}

const longestPatch = 100

// BackUpAndDelete saves cluster-scoped objects, each written as TYPE/NAME, and deletes them only if that worked.
func BackUpAndDelete(file string, objects ...string) (remove, restore Command) {
	if len(objects) == 0 {
		return Command{}, Command{}
	}
	get := New("kubectl get")
	for _, object := range objects {
		get = get.Then("%s", object)
	}
	// The first step keeps a second run from emptying the backup.
	remove = Sequence(New("kubectl get %s", objects[0]), get.Then("-o yaml > %s", file), New("kubectl delete -f %s", file))
	return remove, New("kubectl create -f %s", file)
}
