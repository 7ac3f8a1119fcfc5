apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- rbac.yaml
- monitor.yaml
images:
- name: ghcr.io/reqpath/kubectl-reqpath
  # Until a release is published, build deploy/Dockerfile and name your image here.
  # newName: registry.example.com/kubectl-reqpath
  newTag: latest
