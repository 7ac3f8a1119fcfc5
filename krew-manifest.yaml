# A template: .ci/fill-krew-manifest sets the version and the checksums from
# the built archives, and writes dist/reqpath.yaml, which is what krew installs.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: reqpath
spec:
  version: ${VERSION}
  homepage: https://github.com/reqpath/kubectl-reqpath
  shortDescription: Find where the API is slow or refuses requests
  description: |
    Maps each failure or delay of the Kubernetes API onto the stages of the
    request path, from TLS through admission webhooks to etcd, and names the
    culprit. It also explains RBAC decisions and API error messages.
    It sends only reads, reviews and dry runs unless it is given --write.
  caveats: |
    For tab completion, see: kubectl reqpath completion --help
  platforms:
  - uri: https://github.com/reqpath/kubectl-reqpath/releases/download/${VERSION}/kubectl-reqpath_linux_amd64.tar.gz
    sha256: ${SHA256}
    bin: kubectl-reqpath
    selector:
      matchLabels: {os: linux, arch: amd64}
  - uri: https://github.com/reqpath/kubectl-reqpath/releases/download/${VERSION}/kubectl-reqpath_linux_arm64.tar.gz
    sha256: ${SHA256}
    bin: kubectl-reqpath
    selector:
      matchLabels: {os: linux, arch: arm64}
  - uri: https://github.com/reqpath/kubectl-reqpath/releases/download/${VERSION}/kubectl-reqpath_darwin_amd64.tar.gz
    sha256: ${SHA256}
    bin: kubectl-reqpath
    selector:
      matchLabels: {os: darwin, arch: amd64}
  - uri: https://github.com/reqpath/kubectl-reqpath/releases/download/${VERSION}/kubectl-reqpath_darwin_arm64.tar.gz
    sha256: ${SHA256}
    bin: kubectl-reqpath
    selector:
      matchLabels: {os: darwin, arch: arm64}
  - uri: https://github.com/reqpath/kubectl-reqpath/releases/download/${VERSION}/kubectl-reqpath_windows_amd64.zip
    sha256: ${SHA256}
    bin: kubectl-reqpath.exe
    selector:
      matchLabels: {os: windows, arch: amd64}
  - uri: https://github.com/reqpath/kubectl-reqpath/releases/download/${VERSION}/kubectl-reqpath_windows_arm64.zip
    sha256: ${SHA256}
    bin: kubectl-reqpath.exe
    selector:
      matchLabels: {os: windows, arch: arm64}
