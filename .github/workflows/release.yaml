name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yaml

  release:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
    steps:
    - uses: actions/checkout@v7
      with:
        fetch-depth: 0
        persist-credentials: false
    - uses: actions/setup-go@v7
      with:
        go-version-file: go.mod
    - uses: anchore/sbom-action/download-syft@v0.24.0
    - uses: goreleaser/goreleaser-action@v7
      with:
        version: v2.11.2
        args: release --clean --timeout=50m
      env:
        GITHUB_TOKEN: ${{ github.token }}
    - name: Attach the krew manifest to the draft
      run: |
        .ci/fill-krew-manifest dist
        gh release upload "$GITHUB_REF_NAME" dist/reqpath.yaml
      env:
        GH_TOKEN: ${{ github.token }}
