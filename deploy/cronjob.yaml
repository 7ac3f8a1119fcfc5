# Runs "diagnose" every 15 minutes on a service account. The report is the Pod's
# log, and the Job fails when something is slow or failing.
#
#   kubectl apply -f deploy/rbac.yaml -f deploy/cronjob.yaml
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
  name: reqpath
  namespace: reqpath
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: reqpath-diagnose
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reqpath-diagnose}
subjects:
- {kind: ServiceAccount, name: reqpath, namespace: reqpath}
---
# The dry runs go to the Pod's own namespace. To examine another, make this
# binding there as well, and add --namespace to the arguments.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: reqpath-probe
  namespace: reqpath
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reqpath-probe}
subjects:
- {kind: ServiceAccount, name: reqpath, namespace: reqpath}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: reqpath
  namespace: reqpath
spec:
  schedule: "*/15 * * * *"
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 300
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 8
  jobTemplate:
    spec:
      # A failure is the answer, and a retry would only add load.
      backoffLimit: 0
      activeDeadlineSeconds: 300
      template:
        spec:
          serviceAccountName: reqpath
          restartPolicy: Never
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            seccompProfile: {type: RuntimeDefault}
          containers:
          - name: diagnose
            image: ghcr.io/reqpath/kubectl-reqpath:latest
            args: [diagnose, --window=10s, --fail-on=slow, --output=wide]
            resources:
              # No CPU limit: throttling would show up as a slow cluster.
              requests: {cpu: 100m, memory: 64Mi}
              limits: {memory: 256Mi}
            securityContext:
              allowPrivilegeEscalation: false
              readOnlyRootFilesystem: true
              capabilities: {drop: [ALL]}
