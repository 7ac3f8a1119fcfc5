# No image is published. Build one from the repository's root:
#   docker build -f deploy/Dockerfile -t registry.example.com/kubectl-reqpath:dev .
FROM golang:1.26 AS build
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -w" -o /kubectl-reqpath ./cmd/kubectl-reqpath

FROM scratch
COPY LICENSE /LICENSE
COPY --from=build /kubectl-reqpath /kubectl-reqpath
USER 65532:65532
ENTRYPOINT ["/kubectl-reqpath"]
