package command

import "encoding/json"

// Patch is a strategic merge patch of an object, which is written as TYPE/NAME.
func Patch[Body any](namespace, object string, body Body) Command {
	encoded, err := json.Marshal(body)
	if err != nil {
		return Command{}
	}
	return Kubectl(namespace, "patch %s -p %s", object, string(encoded))
}

// BackUpAndDelete saves cluster-scoped objects, each written as TYPE/NAME, and deletes them only if that worked.
func BackUpAndDelete(file string, objects ...string) (remove, restore Command) {
	if len(objects) == 0 {
		return Command{}, Command{}
	}
	of := func(verb Template) Command {
		c := New(verb)
		for _, object := range objects {
			c = c.Then("%s", object)
		}
		return c
	}
	// The first step keeps a second run from emptying the backup.
	remove = Sequence(of("kubectl get"), of("kubectl get").Then("-o yaml > %s", file), of("kubectl delete"))
	return remove, New("kubectl create -f %s", file)
}
