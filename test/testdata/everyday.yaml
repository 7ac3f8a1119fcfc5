# Everyday objects that nothing mutates: the diff of each must be empty.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
  labels: {app: shop}
  creationTimestamp: null
spec:
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      serviceAccountName: default
      hostNetwork: false
      tolerations:
        - {key: dedicated, operator: Exists, value: ""}
      initContainers:
        - {name: init, image: "registry.example.com:5000/init"}
      containers:
        - name: shop
          image: shop:1.2
          args: [--port, "8080"]
          ports:
            - containerPort: 8080
          env:
            - {name: EMPTY, value: ""}
            - name: NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: CPUS
              valueFrom: {resourceFieldRef: {resource: limits.cpu}}
          resources:
            limits: {cpu: 0.5, memory: 1024Mi}
            requests: {cpu: 0.1}
          readinessProbe:
            initialDelaySeconds: 0
            httpGet: {port: 8080}
          livenessProbe:
            grpc: {port: 8080}
          volumeMounts:
            - {name: settings, mountPath: /etc/shop, readOnly: false}
      volumes:
        - {name: settings, configMap: {name: shop}}
        - {name: scratch, emptyDir: {}}
        - {name: implied}
        - {name: host, hostPath: {path: /tmp}}
status: {}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  serviceName: db
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db, image: "db:latest"}]}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec: {hostNetwork: true, containers: [{name: agent, image: agent, ports: [{containerPort: 9100}]}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate}
spec:
  template:
    metadata: {labels: {app: migrate}}
    spec: {restartPolicy: Never, containers: [{name: migrate, image: migrate}]}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: report}
spec:
  schedule: "0 3 * * *"
  jobTemplate: {spec: {template: {spec: {restartPolicy: OnFailure, containers: [{name: report, image: report}]}}}}
---
apiVersion: v1
kind: Service
metadata: {name: shop}
spec: {type: LoadBalancer, selector: {app: shop}, ports: [{port: 80}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: shop, annotations: null}
data:
  motd: |
    <b>Welcome</b> & enjoy
---
apiVersion: v1
kind: Secret
metadata: {name: shop}
stringData: {token: not-a-real-token}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: files}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 0.5Gi}}}
---
apiVersion: v1
kind: Namespace
metadata: {name: everyday}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: readers}
roleRef: {kind: ClusterRole, name: view}
subjects: [{kind: Group, name: readers}, {kind: ServiceAccount, name: default, apiGroup: ""}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: shop}
spec: {podSelector: {}, ingress: [{ports: [{port: 80}]}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop}
spec: {defaultBackend: {service: {name: shop, port: {number: 80}}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: shop}
spec:
  maxReplicas: 5
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: shop}
  behavior: {scaleDown: {stabilizationWindowSeconds: 60}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: shop}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: shop}}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: everyday}
webhooks:
  - name: everyday.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {namespace: default, name: absent}}
    rules: [{apiGroups: [absent.example.com], apiVersions: [v1], operations: [CREATE], resources: [things]}]
