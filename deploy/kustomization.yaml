apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- rbac.yaml
- monitor.yaml
images:
- name: ghcr.io/reqpath/kubectl-reqpath
  newTag: latest
