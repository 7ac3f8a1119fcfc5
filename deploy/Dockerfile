# Each release publishes this image. To build your own, from the repository's root:
#   docker build -f deploy/Dockerfile -t registry.example.com/kubectl-reqpath:dev .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETARCH
ARG VERSION
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath \
    -ldflags="-s -w -X $(go list -m)/internal/cli.stampedVersion=$VERSION" -o /kubectl-reqpath ./cmd/kubectl-reqpath

FROM scratch
LABEL org.opencontainers.image.source=https://github.com/reqpath/kubectl-reqpath
COPY LICENSE /LICENSE
# For a Prometheus, or another cluster, whose certificate is from a public CA.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /kubectl-reqpath /kubectl-reqpath
USER 65532:65532
ENTRYPOINT ["/kubectl-reqpath"]
