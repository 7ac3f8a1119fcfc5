# K8S picks the lab's Kubernetes release, such as 1.31.4.
export K8S
export CGO_ENABLED = 0
export PLUGIN_DIR = $(CURDIR)/bin

# The scenarios mostly wait, so more of them run at once than there are cores. "make lint" does the vetting.
GO_TEST = go test -count=1 -vet=off -p=1 -parallel=5 -timeout=30m
# The other packages need no quiet machine. They compile and run quicker when garbage is collected less often.
UNIT_TEST = GOGC=400 go test -count=1 -vet=off -parallel=5
# "make test" runs these tests of ./test, and "make test-rest" all the others.
OFFLINE = ^TestOffline
PLUGIN = REQPATH_PLUGIN=$(PLUGIN_DIR)/kubectl-reqpath

.PHONY: build demo lab docs docs-live test test-rest test-all test-fast test-race test-engines test-charts test-operator
.PHONY: rules record record-history accuracy promise bench lint
# Tests that time a cluster must not run beside others.
.NOTPARALLEL:

build:
	go build -o bin/kubectl-reqpath ./cmd/kubectl-reqpath

demo: build
	@go run ./test/lab/demo -scenario=$(or $(SCENARIO),$(if $(filter timeline,$(COMMAND)),change-reverted,slow-webhook)) -command=$(or $(COMMAND),diagnose) -- $(ARGS)

lab: build
	@go run ./test/lab/demo -scenario=$(or $(SCENARIO),healthy) -keep

# The flag reference, the JSON Schema, the README's picture, and the outputs that need no cluster.
docs:
	go test -count=1 -vet=off ./test/manual -run='^TestGenerated' -update

# The same, and the outputs that come from the lab.
docs-live:
	go test -count=1 -vet=off ./test/manual -run='^TestGenerated' -update -live

test: build
	$(UNIT_TEST) $$(go list ./... | grep -v '/test$$')
	$(PLUGIN) $(GO_TEST) ./test -run='$(OFFLINE)|^TestScenarios$$' -scenarios=core

test-rest: build
	$(PLUGIN) $(GO_TEST) ./test -skip='$(OFFLINE)' -scenarios=rest

test-all: test test-rest

# Without -count=1, Go links and runs only the packages that a change affects.
test-fast:
	GOGC=400 go test -vet=off -short ./...

# In the scenarios only the plugin has the race detector: the lab's own build is reused.
test-race:
	CGO_ENABLED=1 $(GO_TEST) -race ./internal/gather/... ./internal/kube/apiclient/...
	CGO_ENABLED=1 go build -race -o bin/race/kubectl-reqpath ./cmd/kubectl-reqpath
	REQPATH_PLUGIN=$(PLUGIN_DIR)/race/kubectl-reqpath $(GO_TEST) ./test -run='^TestScenarios$$' -scenarios=core -repeats=0

# ENGINES is a folder with the real policy engines: test/lab/engines/main.go says what it must hold.
test-engines: build
	go run ./test/lab/engines -engines=$(ENGINES) -only='$(INCIDENT)' $(if $(RECORD),-record) $(ARGS)

# CHARTS is a folder with the charts podinfo, ingress-nginx and kube-prometheus-stack, each with its dependencies.
test-charts:
	go test -vet=off -timeout=30m ./test -run='^$$' -bench=PublicCharts -benchtime=5x -v -charts=$(abspath $(CHARTS))

# CRDS is the folder manifests/setup of kube-prometheus.
test-operator:
	$(GO_TEST) ./test -run='^TestDeploymentRaisesAlerts$$' -operator-crds=$(abspath $(or $(CRDS),$(error set CRDS)))

rules:
	{ printf '%s\n' '# "make rules" writes this from deploy/prometheus/alerts.yaml.' 'apiVersion: monitoring.coreos.com/v1' 'kind: PrometheusRule' \
		'metadata: {name: reqpath, namespace: reqpath}' 'spec:'; sed '/^#/d; s/^./  &/' deploy/prometheus/alerts.yaml; } >overlays/prometheus-operator/rules.yaml

# SCENARIO is a name or a regular expression. Few run at once, since a busy machine's delays would be recorded too.
record:
	$(GO_TEST) -parallel=2 ./test -run='^TestScenarios$$/^($(or $(SCENARIO),.*))$$' -record

record-history:
	$(GO_TEST) ./test -run='^TestHistoryOfLiveIncidents$$' -record

# SEED, DRAWS, KEEP and FROM are explained in docs/contributing.md.
accuracy: $(if $(FROM),,build)
	@go run ./test/lab/accuracy -seed=$(or $(SEED),1) -draws=$(or $(DRAWS),200) -keep=$(KEEP) -from=$(FROM) $(ARGS)

promise:
	$(GO_TEST) ./test -run='^TestOfflineReleasedInterfaceStays$$' -promise

bench:
	go test -p=1 -run='^$$' -bench=. -benchtime=6s -timeout=60m ./...

# The linter's cache holds absolute paths, so one that other checkouts share would report on their files.
lint:
	go vet ./...
	GOLANGCI_LINT_CACHE=$(CURDIR)/bin/lint-cache golangci-lint run ./...
