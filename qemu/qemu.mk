# Cross builds and emulated boards. Narrow a target with ARCHS or BOARDS: `make mini ARCHS=mipsel`.

CROSS_ARCHS = riscv64 arm64 mips mipsel mips64el armv7 armv5 powerpc
BOARDS ?= riscv64 arm64 armv7 armv5 mipsel mips powerpc
# The binaries that `make selftest` runs: cross or mini.
BUILD ?= cross
# Those that `make boards` runs: mini, or micro with BUILD=micro.
BOARD_BUILD = $(if $(filter micro,$(BUILD)),micro,mini)

.PHONY: cross mini micro selftest boards kernel-checks mips-recording bench-record bench-compact bench-size

cross: ## Build static binaries with every feature: target/cross/ARCH/fpwalk
cross: $(addprefix cross-,$(or $(ARCHS),$(CROSS_ARCHS)))

mini: ## Build small static binaries for boards: target/mini/ARCH/fpwalk
mini: $(addprefix mini-,$(or $(ARCHS),$(CROSS_ARCHS) x86_64))

micro: ## Build the smallest binaries, which only record, for one architecture each: target/micro/ARCH/fpwalk
micro: $(addprefix micro-,$(or $(ARCHS),$(CROSS_ARCHS) x86_64))

selftest: ## Run the self-test of each cross build under qemu-user
selftest: $(addprefix selftest-,$(or $(ARCHS),$(CROSS_ARCHS)))

boards: ## Record on real kernels under qemu-system, and check the stacks
boards: $(addprefix board-,$(BOARDS))

kernel-checks: ## Try CPU hotplug, tracepoints, an ordinary user and the init script on real kernels
kernel-checks: $(addprefix kernel-checks-,riscv64 arm64 mipsel)

kernel-checks-%: mini-% build
	@$(INSTALL_PACKAGES) board-$* armv7
	qemu/check-kernel.sh $* target/mini/$*/fpwalk $(FPWALK)

mips-recording: mini-mips ## Make the tests' big-endian recording again, under qemu-system
	@$(INSTALL_PACKAGES) board-mips
	qemu/record-fixture.sh

bench-record: ## Measure what recording costs redis, sqlite3 and awk on the riscv64, arm64 and mipsel boards, beside perf
bench-record: $(addprefix bench-record-,arm64 mipsel riscv64)

bench-record-%: mini-%
	@$(INSTALL_PACKAGES) board-$*
	benches/record.sh $*

bench-compact: build ## Measure the size of an hour of redis in compact mode
	@$(INSTALL_PACKAGES) bench-compact
	benches/compact.sh $(FPWALK)

bench-size: ## Show what each step takes off the riscv64 binary
	@$(INSTALL_PACKAGES) cross riscv64
	benches/size.sh riscv64 $(MINI_FEATURES)

cross-%: FORCE
	@$(INSTALL_PACKAGES) cross $*
	qemu/cross.sh $*

mini-%: FORCE
	@$(INSTALL_PACKAGES) cross $*
	qemu/mini.sh $* $(MINI_FEATURES)

micro-%: FORCE
	@$(INSTALL_PACKAGES) cross $*
	qemu/micro.sh $*

selftest-%: $(BUILD)-% build
	qemu/selftest.sh $* target/$(BUILD)/$*/fpwalk $(FPWALK)

board-%: $(BOARD_BUILD)-% build
	@$(INSTALL_PACKAGES) $@
	BUILD=$(BOARD_BUILD) qemu/check-board.sh $* $(FPWALK)

FORCE:
