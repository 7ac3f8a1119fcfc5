name: test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
    - uses: actions/checkout@v7
      with:
        persist-credentials: false
    - uses: actions/setup-go@v7
      with:
        go-version-file: go.mod
    - uses: mamba-org/setup-micromamba@v3
    - name: Let the tests make namespaces of their own
      run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
    - name: Lint, make test, and then the other live tests
      run: .ci/run
    - name: The prober and the core scenarios, with the race detector, on the oldest Kubernetes
      run: make test-race K8S=1.29.4
    - run: .ci/release-check
