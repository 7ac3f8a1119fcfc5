version: 2
project_name: kubectl-reqpath

builds:
- main: ./cmd/kubectl-reqpath
  env: [CGO_ENABLED=0]
  # On one line, which .ci/release-check narrows to the machine's own platform.
  targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64, windows_arm64]
  # -trimpath recompiles every dependency, so a rehearsal goes without it.
  flags: ["{{ if not .IsSnapshot }}-trimpath{{ end }}"]
  ldflags: ["-s -w -X {{ .ModulePath }}/internal/cli.stampedVersion=v{{ .Version }}"]
  mod_timestamp: "{{ .CommitTimestamp }}"

archives:
- name_template: "{{ .ProjectName }}_{{ .Os }}_{{ .Arch }}"
  formats: [tar.gz]
  format_overrides:
  - {goos: windows, formats: [zip]}
  files: [LICENSE, README*]

sboms:
- artifacts: archive

checksum:
  name_template: checksums.txt

snapshot:
  version_template: "{{ incpatch .Version }}-snapshot"

release:
  # Someone publishes it once the krew manifest is attached.
  draft: true
  prerelease: auto
