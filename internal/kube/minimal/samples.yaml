apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: ConfigMap, data: {probe: dry-run}}
- apiVersion: v1
  kind: Pod
  metadata: &usual
    labels: {app: reqpath-probe, app.kubernetes.io/name: reqpath-probe, app.kubernetes.io/instance: reqpath-probe}
  # Passes PodSecurity "restricted", quotas and the common policies: an engine may store an Event for each violation.
  spec: &pod
    automountServiceAccountToken: false
    securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
    containers:
    - name: probe
      image: registry.k8s.io/pause:3.10
      livenessProbe: {tcpSocket: {port: 8080}}
      readinessProbe: {httpGet: {port: 8080, path: /ready}}
      resources: {requests: {cpu: 10m, memory: 16Mi}, limits: {cpu: 10m, memory: 16Mi}}
      securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: *usual
  spec: &workload
    selector: {matchLabels: &labels {app.kubernetes.io/name: reqpath-probe}}
    template: {metadata: *usual, spec: *pod}
- {apiVersion: apps/v1, kind: ReplicaSet, metadata: *usual, spec: *workload}
- {apiVersion: apps/v1, kind: DaemonSet, metadata: *usual, spec: *workload}
- {apiVersion: apps/v1, kind: StatefulSet, metadata: *usual, spec: *workload}
- apiVersion: batch/v1
  kind: Job
  spec: &job {template: {metadata: *usual, spec: {<<: *pod, restartPolicy: Never}}}
- {apiVersion: batch/v1, kind: CronJob, spec: {schedule: "0 0 1 1 *", suspend: true, jobTemplate: {spec: *job}}}
- {apiVersion: v1, kind: ReplicationController, spec: {template: {metadata: *usual, spec: *pod}}}
- {apiVersion: v1, kind: Service, spec: {clusterIP: None, selector: *labels, ports: [{port: 80}]}}
- {apiVersion: v1, kind: Endpoints}
- {apiVersion: v1, kind: Secret}
- {apiVersion: v1, kind: ServiceAccount}
- {apiVersion: v1, kind: Namespace}
- {apiVersion: v1, kind: Node}
- {apiVersion: v1, kind: LimitRange}
- {apiVersion: v1, kind: ResourceQuota}
- {apiVersion: v1, kind: PersistentVolumeClaim, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
- apiVersion: v1
  kind: PersistentVolume
  spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, csi: {driver: probe.reqpath.invalid, volumeHandle: probe}}
- {apiVersion: coordination.k8s.io/v1, kind: Lease}
- {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4}
- apiVersion: networking.k8s.io/v1
  kind: Ingress
  spec:
    rules:
    - host: probe.reqpath.invalid
      http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: reqpath-probe, port: {number: 80}}}}]}
- {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: {podSelector: {matchLabels: *labels}}}
- {apiVersion: policy/v1, kind: PodDisruptionBudget, spec: {maxUnavailable: 1, selector: {matchLabels: *labels}}}
- apiVersion: autoscaling/v2
  kind: HorizontalPodAutoscaler
  spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: reqpath-probe}}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, value: 0}
- {apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: probe.reqpath.invalid}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: Role}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: &view {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, roleRef: *view}
