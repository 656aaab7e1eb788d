.PHONY: single-step

# STEP_FLAGS takes the harness's options and filters, as in STEP_FLAGS='--show 3 riscv64.gcc'.
single-step: ## Check the walk at every instruction of some 200 builds, under qemu-user
	@$(INSTALL_PACKAGES) test single-step mipsel mips64el
	$(CARGO) build --locked --bin fpwalk --example single-step
	target/debug/examples/single-step $(STEP_FLAGS)
