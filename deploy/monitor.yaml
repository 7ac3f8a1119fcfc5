# Runs "monitor" on a service account. Changes are the Pod's log, and the
# metrics for prometheus/alerts.yaml are on port 9747.
#
#   kubectl apply -k deploy
apiVersion: v1
kind: Namespace
metadata:
  name: reqpath
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: reqpath-monitor
  namespace: reqpath
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: reqpath-monitor
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reqpath-diagnose}
subjects:
- {kind: ServiceAccount, name: reqpath-monitor, namespace: reqpath}
---
# The dry runs go to the Pod's own namespace. To examine another, make this
# binding there instead, and add --namespace to the arguments.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: reqpath-monitor
  namespace: reqpath
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reqpath-probe}
subjects:
- {kind: ServiceAccount, name: reqpath-monitor, namespace: reqpath}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: reqpath-monitor
  namespace: reqpath
spec:
  # A second one would double the probes and every alert.
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: reqpath-monitor}
  template:
    metadata:
      labels: {app.kubernetes.io/name: reqpath-monitor}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9747"}
    spec:
      serviceAccountName: reqpath-monitor
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: monitor
        image: ghcr.io/reqpath/kubectl-reqpath:latest
        args: [monitor, "--listen=:9747", --save-dir=/runs, --save-limit=100Mi, --output=json]
        ports:
        - {name: metrics, containerPort: 9747}
        # /healthz is about the monitor. It stays healthy while the cluster is not.
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
          periodSeconds: 30
          timeoutSeconds: 5
        resources:
          # No CPU limit: throttling would show up as a slow cluster.
          requests: {cpu: 50m, memory: 64Mi}
          limits: {memory: 256Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: runs, mountPath: /runs}
      volumes:
      - name: runs
        emptyDir: {sizeLimit: 128Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: reqpath-monitor
  namespace: reqpath
  labels: {app.kubernetes.io/name: reqpath-monitor}
spec:
  selector: {app.kubernetes.io/name: reqpath-monitor}
  ports:
  - {name: metrics, port: 9747, targetPort: metrics}
---
# Seats of its own, so that the monitor does not queue behind the client that it should report.
# They are about 4% of the apiserver's. None is lent, since a lent seat takes 10 s to come back.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: reqpath-monitor
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 10
    lendablePercent: 0
    limitResponse:
      type: Queue
      queuing: {queues: 1, handSize: 1, queueLengthLimit: 50}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: reqpath-monitor
spec:
  # Before every built-in FlowSchema but "exempt" and "probes".
  matchingPrecedence: 50
  priorityLevelConfiguration: {name: reqpath-monitor}
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount: {name: reqpath-monitor, namespace: reqpath}
    resourceRules:
    - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}
    nonResourceRules:
    - {verbs: ["*"], nonResourceURLs: ["*"]}
