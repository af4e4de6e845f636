# ONLY=REGEXP picks groups from test/cmd/bench/groups.go. TRIAL=1 runs them with few rounds and small sizes.
BENCH = bin/bench/bench -only '$(value ONLY)' $(if $(TRIAL),-trial)

.PHONY: bench bench-full bench-build
bench: bench-build ## Measure the product beside its alternatives, and write bin/bench.json
	@exec $(BENCH)

bench-full: bench-build ## The same, with the rows that need a real cluster or take many minutes
	@exec $(BENCH) -full

bench-build: tools
	@echo "==> building; the first run compiles for a few minutes" >&2
	@go build -buildvcs=false -o bin/bench/ ./cmd/...
	@go -C test build -buildvcs=false -o ../bin/bench/ ./cmd/bench
