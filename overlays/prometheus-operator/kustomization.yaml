# The monitor, for a cluster with the Prometheus operator. It lies outside deploy/,
# because kustomize refuses a base that contains its overlay.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../../deploy
- scrape.yaml
- rules.yaml
labels:
# kube-prometheus-stack reads only what has the name of its Helm release.
- pairs: {release: kube-prometheus-stack}
configMapGenerator:
- name: reqpath-dashboard
  namespace: reqpath
  files: [reqpath.json=dashboard.json]
  options:
    disableNameSuffixHash: true
    labels: {grafana_dashboard: "1"}
