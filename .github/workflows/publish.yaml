name: publish

# Nothing leaves the repository until someone has published the draft.
on:
  release:
    types: [published]

permissions:
  contents: read

jobs:
  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: read
      packages: write
    steps:
    - uses: actions/checkout@v7
      with:
        persist-credentials: false
    - uses: docker/setup-buildx-action@v4
    - uses: docker/login-action@v4
      with:
        registry: ghcr.io
        username: ${{ github.actor }}
        password: ${{ github.token }}
    - uses: docker/build-push-action@v7
      with:
        context: .
        file: deploy/Dockerfile
        platforms: linux/amd64,linux/arm64
        build-args: VERSION=${{ github.ref_name }}
        sbom: true
        push: true
        tags: |
          ghcr.io/reqpath/kubectl-reqpath:${{ github.ref_name }}
          ${{ !github.event.release.prerelease && 'ghcr.io/reqpath/kubectl-reqpath:latest' || '' }}

  krew:
    if: ${{ !github.event.release.prerelease }}
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
    # The filled manifest is a template with nothing left to fill.
    - run: gh release download "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --pattern reqpath.yaml
      env:
        GH_TOKEN: ${{ github.token }}
    - uses: rajatjindal/krew-release-bot@v0.0.50
      with:
        krew_template_file: reqpath.yaml
