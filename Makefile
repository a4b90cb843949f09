export CGO_ENABLED := 0

.PHONY: build run test test-long test-redis lint bench

build:
	go build -o bin/flotilla ./cmd/flotilla

run: build
	bin/flotilla dev

# Needs only Go. Packages run one at a time, as several of them time a cluster's failover.
test:
	go test -p 1 ./...

# Kills a node at every step of a slot move, and then at random.
test-long:
	go test ./test/reshard -long

# Compares speed and memory with Redis 8.8, whose programs are in the folder REDIS88_BIN.
# BENCH holds flags, as in: make bench BENCH='-suite strings -rounds 5'
bench:
	go run ./test/bench $(BENCH)
