# K8S picks the lab's Kubernetes release, such as 1.31.4.
export K8S
export CGO_ENABLED = 0
export PLUGIN_DIR = $(CURDIR)/bin

# The scenarios mostly wait, so more of them run at once than there are cores.
GO_TEST = go test -count=1 -p=1 -parallel=5 -timeout=30m

.PHONY: build demo lab test test-core bench lint

build:
	go build -o bin/kubectl-reqpath ./cmd/kubectl-reqpath

demo: build
	@go run ./internal/lab/demo -scenario=$(or $(SCENARIO),slow-webhook) -- $(ARGS)

lab: build
	@go run ./internal/lab/demo -scenario=$(or $(SCENARIO),healthy) -keep

test:
	$(GO_TEST) ./...

test-core:
	$(GO_TEST) ./test -run='^TestScenarios$$' -core

bench:
	go test -p=1 -run='^$$' -bench=. -benchtime=6s -timeout=30m ./...

lint:
	go vet ./...
	golangci-lint run ./...
