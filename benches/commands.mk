PERF ?= perf
SAMPLY ?= samply

.PHONY: bench

bench: build ## Time script, folded and report beside PERF=perf and SAMPLY=samply, on recordings made here
	@$(INSTALL_PACKAGES) bench
	$(CARGO) build --release --locked --example repeat
	benches/commands/run.sh $(FPWALK) $(PERF) $(SAMPLY)
