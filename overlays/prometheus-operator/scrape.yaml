apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: reqpath-monitor
  namespace: reqpath
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: reqpath-monitor}
  endpoints:
  - {port: metrics, interval: 15s}
---
# kube-prometheus may find targets only in the namespaces that let it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: prometheus-k8s
  namespace: reqpath
rules:
- apiGroups: [""]
  resources: [services, endpoints, pods]
  verbs: [get, list, watch]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: prometheus-k8s
  namespace: reqpath
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: prometheus-k8s}
subjects:
- {kind: ServiceAccount, name: prometheus-k8s, namespace: monitoring}
