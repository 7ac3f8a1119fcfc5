package scenario

import (
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

const readOnlyJanitor = `
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, finalizers: [janitor.example.com/cleanup]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: janitor-controller}
spec:
  selector: {matchLabels: {app: janitor}}
  template:
    metadata: {labels: {app: janitor}}
    spec: {serviceAccountName: janitor, containers: [{name: manager, image: janitor}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: janitor}
rules: [{apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: janitor}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: janitor}
subjects: [{kind: ServiceAccount, name: janitor, namespace: default}]`

var origins = []Scenario{
	{
		Name: "operator-may-not-remove-its-finalizer", Args: words("delete configmap/settings"),
		Cause: Finding{"permission-missing", stage.Authz, "janitor"}, Also: []Finding{{"finalizer-stuck", stage.Watch, "janitor.example.com/cleanup"}},
		Says:  []string{"may not update configmaps", "nearest is Role default/janitor"},
		Stage: then(start, apply(readOnlyJanitor), func(l *lab.Lab) { l.Delete(configMaps + "/settings") }),
	},
}
