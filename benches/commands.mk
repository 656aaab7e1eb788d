PERF ?= perf
SAMPLY ?= samply

.PHONY: bench bench-large

bench: build ## Time script, folded and report beside PERF=perf and SAMPLY=samply, on recordings made here
	@$(INSTALL_PACKAGES) bench cross board-arm64
	$(CARGO) build --release --locked --example repeat
	benches/commands/run.sh $(FPWALK) $(PERF) $(SAMPLY)

bench-large: build mini-armv7 mini-mips ## Have two 32-bit builds read a recording of over 4 GiB, under qemu-user
	@$(INSTALL_PACKAGES) bench
	benches/commands/large.sh $(FPWALK) $(PERF) armv7 mips
