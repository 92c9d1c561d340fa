GO ?= go
GOLANGCI_LINT ?= golangci-lint
# Extra flags for go test, such as TESTFLAGS='-run TestScan -v'.
TESTFLAGS ?=

.DEFAULT_GOAL := help

.PHONY: help
help: ## List the tasks
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

.PHONY: build
build: ## Build bin/replicaguard
	$(GO) build -o bin/replicaguard ./cmd/replicaguard

.PHONY: docs
docs: ## Write the reference of commands and flags into docs/commands.md
	$(GO) test -count=1 ./cmd/replicaguard -run TestTheReferenceIsCurrent -update

.PHONY: demo
demo: ## Show an operator fighting an HPA on a real API server, then the same operator guarded
	@echo "Building the demo (the first build takes a few minutes)"
	@$(GO) build -buildvcs=false -o bin/demo ./test/demo
	@bin/demo

# The integration tests mostly wait, so more of them run at once than there are cores. They run
# a program that go test knows nothing of, so a cached result would be stale.
.PHONY: test
test: ## Run the unit and integration tests
	$(GO) test -count=1 -parallel 6 -timeout 20m $(TESTFLAGS) ./...
	$(GO) -C tools/image test -count=1 $(TESTFLAGS) ./...

.PHONY: test-load
test-load: ## Check the proxy's memory and CPU time under heavy load (Linux)
	$(GO) test -tags load -count=1 -parallel 2 -timeout 20m -run '^TestUnderLoad' $(TESTFLAGS) ./test/integration/guard

# An emulated node has one processor, and more pods at once only make each slower.
NODE_PARALLEL ?= 3

.PHONY: test-node
test-node: ## Run pods from the real image under a real kubelet, in QEMU (Debian on amd64)
	$(GO) test -tags node -count=1 -parallel $(NODE_PARALLEL) -timeout 90m -v $(TESTFLAGS) ./test/node

KUBERNETES_VERSIONS ?= 1.24.3 1.32.3 1.34.3 1.37.2
FUZZTIME ?= 2m
SOAKTIME ?= 10m
# Extra flags for the benchmark, such as BENCHFLAGS='-parts latency'.
BENCHFLAGS ?=

.PHONY: test-versions
test-versions: ## Run the tests on each of KUBERNETES_VERSIONS
	@set -e; for version in $(KUBERNETES_VERSIONS); do \
		echo "Kubernetes $$version"; REPLICAGUARD_KUBERNETES_VERSION=$$version $(MAKE) --no-print-directory test; \
	done

# Through GOFLAGS, so that the proxy which the tests build and run has the detector too.
.PHONY: test-race
test-race: ## Run the tests, and the proxy under test, with the race detector
	GOFLAGS="$$($(GO) env GOFLAGS) -race" GORACE=halt_on_error=1 $(MAKE) --no-print-directory test

.PHONY: fuzz
fuzz: ## Run each fuzzer for FUZZTIME
	@set -e; for package in $$(dirname $$(git grep -l '^func Fuzz' -- '*_test.go') | sort -u); do \
		for fuzzer in $$($(GO) test -list '^Fuzz' ./$$package | grep '^Fuzz'); do \
			echo "$$package: $$fuzzer"; $(GO) test -run '^$$' -fuzz "^$$fuzzer\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 100x ./$$package; \
		done; \
	done

.PHONY: bench
bench: ## Measure against the API server itself, kubectl proxy and an admission policy (Linux)
	$(GO) run ./test/bench $(BENCHFLAGS)

.PHONY: soak
soak: ## Run mixed load for SOAKTIME, and fail on a reset or on growth (Linux)
	$(GO) run ./test/bench -soak $(SOAKTIME)

# golangci-lint runs vet's checks too, so go vet need not read the tests' many dependencies again.
.PHONY: lint
lint: ## Check all Go code with gofmt, go vet and golangci-lint
	@unformatted=$$(gofmt -l .) && test -z "$$unformatted" || { echo "run gofmt -w on: $$unformatted"; exit 1; }
	$(GO) vet ./cmd/... ./internal/... ./pkg/...
	$(GOLANGCI_LINT) run --build-tags node,load ./...
	$(GOLANGCI_LINT) run --config tools/lint/golangci.yml ./cmd/... ./internal/... ./pkg/...
	cd test/etcd && $(GOLANGCI_LINT) run ./...
	cd test/operator && $(GOLANGCI_LINT) run ./...
	cd tools/image && $(GO) vet ./... && $(GOLANGCI_LINT) run ./...

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64

.PHONY: dist
dist: ## Build archives and checksums for PLATFORMS in dist/
	GO='$(GO)' VERSION='$(VERSION)' scripts/dist.sh $(PLATFORMS)

# The defaults are linux/amd64 and linux/arm64, or for a TARBALL this machine's.
IMAGE_PLATFORMS ?=
TARBALL ?=

.PHONY: image
image: ## Build the image IMAGE for amd64 and arm64 and push it, or write it to TARBALL
	$(if $(IMAGE),,$(error name the image, as in: make image IMAGE=registry.example.com/replicaguard:v1))
	$(GO) -C tools/image run . -image '$(IMAGE)' -version '$(VERSION)' -platforms '$(IMAGE_PLATFORMS)' \
		-tarball '$(if $(filter /%,$(firstword $(TARBALL))),,$(if $(TARBALL),$(CURDIR)/))$(TARBALL)'
