# `make help` lists the targets; docs/contributing.md describes them.

CARGO ?= cargo
INSTALL_PACKAGES = tools/install-packages.sh
FPWALK = target/release/fpwalk
# The features of the binary that goes on a board.
MINI_FEATURES ?= cli,record,dwarf

.PHONY: agreement build help demo demo-recording test test-c-library test-slow fresh-machine lint clean

build: ## Build target/release/fpwalk
	$(CARGO) build --release --locked

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' $(MAKEFILE_LIST) | expand -t 18

DEMO = -i tests/demo/perf.data --symfs tests/demo/sysroot

demo: build ## Report on the riscv64 recording in tests/demo, and draw its flame graph
	$(FPWALK) report $(DEMO)
	$(FPWALK) flame $(DEMO) -o target/demo.svg

docs/flame.svg: build
	$(FPWALK) flame $(DEMO) --title "A packet gateway on riscv64" -o $@

demo-recording: ## Make that recording again, under qemu-system
	@$(INSTALL_PACKAGES) demo-recording board-riscv64
	qemu/record-demo.sh

test: ## Install the Debian packages that the tests need, and run them
	@$(INSTALL_PACKAGES) test
	$(CARGO) test --locked

test-c-library: ## Run the C libraries' tests for the other architectures, under qemu-user
	@$(INSTALL_PACKAGES) test
	$(CARGO) test --locked --test it -- --ignored embedding:: execinfo::

test-slow: agreement ## Run every test that `make test` leaves out; needs root and Node.js 24
	@$(INSTALL_PACKAGES) test
	$(CARGO) test --locked --test it -- --ignored --skip views::consumers
	$(MAKE) consumers

agreement: ## Compare the rules read from code with the compiler's tables, at every instruction of each libc
	@$(INSTALL_PACKAGES) test
	$(CARGO) test --locked --lib code_agrees_with_tables_at_every -- --ignored --nocapture

CLIPPY = $(CARGO) clippy --locked

fresh-machine: ## Run .ci/run in a bare Debian 12 chroot, to find packages that the lists lack; needs root
	@$(INSTALL_PACKAGES) fresh-machine
	tools/fresh-machine.sh target/fresh-machine .ci/run

lint: ## Run rustfmt, clippy on the full, small and no_std builds, and shellcheck
	@$(INSTALL_PACKAGES) lint
	$(CARGO) fmt --all --check
	$(CLIPPY) --all-targets -- -D warnings
	$(CLIPPY) --no-default-features --features $(MINI_FEATURES) -- -D warnings
	$(CLIPPY) --no-default-features --features recorder,mips -- -D warnings
	$(CLIPPY) --no-default-features --features capi,execinfo -- -D warnings
	$(CLIPPY) --no-default-features -- -D warnings
	shellcheck -x .ci/run qemu/init $$(git ls-files '*.sh')

clean: ## Remove all that was built or downloaded
	$(CARGO) clean

include $(wildcard */*.mk)
