export CGO_ENABLED := 0

# `make tools` installs the linter and Redis here. Set these to use copies that you have.
TOOLS := $(CURDIR)/.tools
GOLANGCI_LINT ?= $(TOOLS)/golangci-lint-2.12.2/golangci-lint
export REDIS74_BIN ?= $(TOOLS)/redis-7.4.7/bin
export REDIS88_BIN ?= $(TOOLS)/redis-8.8.0/bin
export VALKEY_BIN ?= $(TOOLS)/valkey-9.1.0/bin
export REDIS_DEBIAN_BIN ?= $(TOOLS)/redis-debian/bin
REDIS := $(REDIS_DEBIAN_BIN)/redis-server $(REDIS74_BIN)/redis-server $(REDIS88_BIN)/redis-server $(VALKEY_BIN)/valkey-server
export NODE_PATH := $(TOOLS)/node/node_modules
export REDIS_PY_BIN ?= $(TOOLS)/python-redis-7.4.0/bin

.PHONY: build run dist test test-release test-redis test-clients debian-clients test-web test-long test-network chaos chaos-mutants chaos-redis fuzz soak lint bench bench-patterns tools

build:
	go build -o bin/flotilla ./cmd/flotilla

run: build
	bin/flotilla dev

# Makes an archive for each platform, and their checksums: make dist PLATFORMS=linux/amd64
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
VERSION = $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
DIST_FLAGS := -buildvcs=auto -trimpath -ldflags '-s -w'
dist:
	rm -rf dist && mkdir -p dist/common/completions
	cp -R README.md CHANGELOG.md docs cmd/flotilla/flotilla.service dist/common
	go build $(DIST_FLAGS) -o dist/flotilla ./cmd/flotilla
	for shell in bash zsh fish; do dist/flotilla completion $$shell > dist/common/completions/flotilla.$$shell || exit; done
	for platform in $(PLATFORMS); do \
		os=$${platform%/*} arch=$${platform#*/} && name=flotilla-$(VERSION)-$$os-$$arch && cp -R dist/common dist/$$name && \
		GOOS=$$os GOARCH=$$arch go build $(DIST_FLAGS) -o dist/$$name/flotilla ./cmd/flotilla && \
		tar -czf dist/$$name.tar.gz --owner=0 --group=0 --numeric-owner -C dist $$name && rm -r dist/$$name || exit; \
	done
	cd dist && rm -r common flotilla && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) *.tar.gz > SHA256SUMS

# Needs only Go. Few packages run at a time, as several of them start clusters whose elections a
# busy machine would disturb.
test:
	go test -p 2 ./...

# Installs a clone of the source from an archive and with go install, and runs each outside the checkout. Needs git.
test-release:
	go test -count 1 -tags release ./test/release -run Install

# Compares Flotilla with real Redis, and drives it with Redis's own programs.
REDIS_TESTS = $(shell grep -rl --include='*_test.go' '^//go:build redis' ./[a-z]*)
test-redis: $(REDIS)
	go test -p 1 -tags redis $(sort $(dir $(REDIS_TESTS))) -run "^($$(sed -n 's/^func \(Test[A-Za-z0-9_]*\).*/\1/p' $(REDIS_TESTS) | paste -sd '|'))\$$"
	go test -tags redis ./test/compat -run 'Differential/all' -commands 1000000

# Drives the page in Chromium, and has promtool check the metrics. Installing Chromium needs root.
# make test-web SCREENSHOTS=/tmp saves pictures of the page there.
test-web: $(if $(shell command -v promtool),,$(TOOLS)/prometheus/usr/bin/promtool)
	command -v chromium || (apt-get -qq update && DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends chromium fonts-dejavu-core)
	PATH="$$PATH:$(TOOLS)/prometheus/usr/bin" go test -count 1 -tags web ./test/web -screenshots '$(abspath $(SCREENSHOTS))'

# Drives real client libraries and frameworks. Needs Debian and Node.js, and root to install Celery and Sidekiq.
# CLIENTS holds flags: make test-clients CLIENTS='-run BullMQ'
test-clients: build debian-clients $(NODE_PATH)/.package-lock.json $(REDIS_PY_BIN)/python $(REDIS74_BIN)/redis-server
	FLOTILLA_BIN=$(CURDIR)/bin/flotilla go test -C test/clients -count 1 -v -timeout 20m $(CLIENTS)

# Kills 50 nodes in a row under traffic, and one at every step of a slot move.
test-long:
	go test ./test/cluster -run AreKilled -kills 50
	go test ./test/reshard -long

# Runs clusters with TLS in network namespaces, and reads a capture of their traffic. Needs root, iproute2 and tcpdump.
# The test has a namespace of its own, from which nothing can be downloaded.
test-network:
	go mod download
	go test -count 1 -tags namespaces -exec 'unshare --net' ./test/chaos -run Namespaces

# Runs every fuzz target in turn. An input that fails is saved in its package's testdata/fuzz.
FUZZTIME ?= 30s
fuzz:
	@grep -ro --include='*_test.go' '^func Fuzz[A-Za-z0-9_]*' ./[a-z]* | sort | while IFS=': ' read -r file _ target; do \
		echo "$$target in $${file%/*}"; \
		go test $${file%/*} -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 20x $(FUZZFLAGS) || exit; \
	done

# Fails if memory, goroutines, open files or disk use grow while connections come and go. Needs Linux.
soak: DURATION ?= 20m
soak:
	go run ./test/soak -duration $(DURATION)

# Runs clusters under faults: make chaos SEED=7 SEEDS=3 DURATION=2m FAULTS=network,kill
SEED ?= 1
SEEDS ?= 1
FAULTS ?= all
chaos: DURATION ?= 60s
chaos:
	go run ./test/chaos -seed $(SEED) -seeds $(SEEDS) -duration $(DURATION) -faults $(FAULTS)

# Puts six bugs in, one at a time, and fails unless a checker catches each.
chaos-mutants:
	go run ./test/chaos -mutant all

# Counts the acknowledged writes that Flotilla and Redis Cluster lose in a partition.
chaos-redis: $(REDIS74_BIN)/redis-server
	go run ./test/chaos/partition

lint: $(GOLANGCI_LINT)
	go mod tidy -diff
	$(GOLANGCI_LINT) run ./...
	go vet -tags failpoints ./cmd/flotilla ./cluster/... ./failpoint
	cd test/clients && go mod tidy -diff && $(GOLANGCI_LINT) run ./...
	GOOS=darwin GOARCH=arm64 go vet ./cmd/flotilla

# Compares speed and memory with Redis 8.8, saves the results in bin/bench, and draws them in docs. Needs Linux and strace.
# BENCH holds flags: make bench BENCH='-suite goals,report -rows GET'
bench: $(REDIS88_BIN)/redis-server $(NODE_PATH)/.package-lock.json
	go run ./test/bench $(BENCH)

# Times the Go client's patterns beside their usual libraries. BENCH holds flags: BENCH='-rounds 9 -round 1s'
bench-patterns: build
	FLOTILLA_BIN=$(CURDIR)/bin/flotilla go test -C test/clients -run '^$$' -bench Patterns -benchtime 1x -timeout 30m $(BENCH)

tools: $(GOLANGCI_LINT) $(REDIS)

$(TOOLS)/golangci-lint-%/golangci-lint:
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$*

$(TOOLS)/redis-%/bin/redis-server:
	micromamba create --yes --quiet --prefix $(TOOLS)/redis-$* --channel conda-forge redis-server=$*

$(TOOLS)/valkey-%/bin/valkey-server:
	micromamba create --yes --quiet --prefix $(TOOLS)/valkey-$* --channel conda-forge valkey-server=$*

# Unpacks Debian's packages, which needs apt but not root. A script points the server at its libraries.
APT := apt-get -qq -o Dir::State::Lists=$(TOOLS)/redis-debian/lists -o Dir::Cache=$(TOOLS)/redis-debian/cache
$(TOOLS)/redis-debian/bin/redis-server:
	mkdir -p $(@D) $(@D)/../lists/partial $(@D)/../cache
	cd $(@D)/.. && $(APT) update && $(APT) download redis-server redis-tools liblzf1 libjemalloc2 libatomic1 && \
		for deb in *.deb; do dpkg -x "$$deb" . || exit; done && rm -r *.deb lists cache
	printf '#!/bin/sh\nroot=$$(dirname "$$0")/..\nLD_LIBRARY_PATH=$$(echo "$$root"/usr/lib/*-linux-gnu) exec "$$root/usr/bin/redis-server" "$$@"\n' > $@
	chmod +x $@

# Takes promtool out of Debian's package, as installing that would start a Prometheus.
$(TOOLS)/prometheus/usr/bin/promtool: APT := $(subst redis-debian,prometheus,$(APT))
$(TOOLS)/prometheus/usr/bin/promtool:
	mkdir -p $(TOOLS)/prometheus/lists/partial $(TOOLS)/prometheus/cache
	cd $(TOOLS)/prometheus && $(APT) update && $(APT) download $$($(subst apt-get,apt-cache,$(APT)) pkgnames promtool | grep -x promtool || echo prometheus) && \
		dpkg-deb --fsys-tarfile *.deb | tar -x ./usr/bin/promtool && rm -r *.deb lists cache

$(TOOLS)/python-redis-%/bin/python:
	micromamba create --yes --quiet --prefix $(TOOLS)/python-redis-$* --channel conda-forge python=3.12 redis-py=$*

$(NODE_PATH)/.package-lock.json: test/clients/node/package.json test/clients/node/package-lock.json
	mkdir -p $(TOOLS)/node && cp $^ $(TOOLS)/node
	cd $(TOOLS)/node && npm ci --ignore-scripts --no-audit --no-fund

DEBIAN_CLIENTS := python3-celery python3-redis ruby-sidekiq
debian-clients:
	@test "$$(dpkg-query --show --showformat '$${db:Status-Status}\n' $(DEBIAN_CLIENTS) | grep -cx installed)" = $(words $(DEBIAN_CLIENTS)) || \
		{ apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends $(DEBIAN_CLIENTS); }
