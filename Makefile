export CGO_ENABLED := 0

.PHONY: build run test test-redis lint bench

build:
	go build -o bin/flotilla ./cmd/flotilla

run: build
	bin/flotilla dev

# Needs only Go. Packages run one at a time, as several of them time a cluster's failover.
test:
	go test -p 1 ./...
