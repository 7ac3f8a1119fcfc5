# The least that gives "kubectl reqpath diagnose" its full view.
#
# Kubernetes has no permission for dry runs alone: whoever holds reqpath-probe
# can really create Pods in that namespace, and a Pod can mount its Secrets.
# Bind it with a RoleBinding, in the namespaces that you want examined.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: reqpath-diagnose
rules:
- nonResourceURLs: [/metrics, /metrics/slis, /flagz, /readyz/*, /debug/api_priority_and_fairness/dump_requests]
  verbs: [get]
- apiGroups: [admissionregistration.k8s.io]
  resources:
  - mutatingwebhookconfigurations
  - validatingwebhookconfigurations
  - mutatingadmissionpolicies
  - mutatingadmissionpolicybindings
  - validatingadmissionpolicies
  - validatingadmissionpolicybindings
  verbs: [list]
- apiGroups: [apiregistration.k8s.io]
  resources: [apiservices]
  verbs: [list]
- apiGroups: [flowcontrol.apiserver.k8s.io]
  resources: [flowschemas]
  verbs: [list]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list]
- apiGroups: [""]
  resources: [namespaces, services]
  verbs: [get, list]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list]
- apiGroups: [""]
  resources: [nodes]
  verbs: [get]
# Read only after a fault, to name the object behind it.
- apiGroups: [networking.k8s.io]
  resources: [networkpolicies]
  verbs: [list]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles, rolebindings, clusterroles, clusterrolebindings]
  verbs: [list]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: reqpath-probe
rules:
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch, create, patch]
- apiGroups: [""]
  resources: [pods]
  verbs: [create]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [create]
- apiGroups: [""]
  resources: [events, resourcequotas, limitranges]
  verbs: [list]
# Whether controllers act on the namespace's workloads.
- apiGroups: [""]
  resources: [pods, services, persistentvolumeclaims, replicationcontrollers]
  verbs: [get, list]
- apiGroups: [apps]
  resources: [deployments, replicasets, statefulsets, daemonsets]
  verbs: [get, list]
- apiGroups: [batch]
  resources: [jobs, cronjobs]
  verbs: [get, list]
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [get, list]
- apiGroups: [networking.k8s.io]
  resources: [ingresses]
  verbs: [get]
# Tried when a workload lacks one.
- apiGroups: [""]
  resources: [persistentvolumeclaims]
  verbs: [create]
- apiGroups: [apps]
  resources: [replicasets]
  verbs: [create]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [create]
# Tried when every sample is denied.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
---
# Only to name the workloads of an operator, or of a client that loads the apiserver.
# "top" needs nothing else but the URLs of reqpath-diagnose.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: reqpath-workloads
rules:
- apiGroups: [apps]
  resources: [deployments, statefulsets]
  verbs: [list]
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
---
# Only for --write, with a RoleBinding. In each such namespace, also run:
#   kubectl create secret generic reqpath-canary
# Do not add "create" for Secrets: with it, one can get any ServiceAccount's token.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: reqpath-write
rules:
- apiGroups: [""]
  resources: [configmaps]
  verbs: [create, patch, delete, list, watch]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [reqpath-canary]
  verbs: [patch, watch]
---
# Only for webhooks' own metrics and Pods, with a RoleBinding in each webhook's namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: reqpath-webhook-metrics
rules:
- apiGroups: [""]
  resources: [pods, pods/proxy, services/proxy]
  verbs: [get]
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
- apiGroups: [apps]
  resources: [replicasets]
  verbs: [list]
---
# For "timeline", and for naming the field in a fight or a hot loop. To watch an object is to read it, env values too.
# Add your custom resources. Bind it cluster-wide to find loops in every namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: reqpath-timeline
rules:
- apiGroups: [""]
  resources: [configmaps, events, pods, services]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [deployments, replicasets, statefulsets, daemonsets]
  verbs: [list, watch]
- apiGroups: [batch]
  resources: [cronjobs, jobs]
  verbs: [list, watch]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list, watch]
