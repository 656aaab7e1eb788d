FUZZ_SECONDS ?= 600
FUZZ_TARGETS ?= $(basename $(notdir $(wildcard fuzz/targets/*.rs)))

.PHONY: fuzz

fuzz: ## Run each fuzz target for FUZZ_SECONDS
	@$(INSTALL_PACKAGES) fuzz
	command -v cargo-fuzz >/dev/null || $(CARGO) install cargo-fuzz --locked --root target/tools
	PATH="$$PATH:$(CURDIR)/target/tools/bin" fuzz/run.sh $(FUZZ_SECONDS) $(FUZZ_TARGETS)
