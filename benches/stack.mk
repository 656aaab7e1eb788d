.PHONY: bench-stack bench-wall

bench-stack: build execinfo ## Compare `stack` with eu-stack and gdb, and backtrace() with glibc's and libunwind's
	@$(INSTALL_PACKAGES) bench bench-stack
	benches/stack/run.sh $(FPWALK) target/c-library/native

bench-wall: bench-wall-riscv64 ## Measure by how much `record --wall` slows a busy program on a board

bench-wall-%: micro-% mini-%
	@$(INSTALL_PACKAGES) board-$*
	benches/stack/wall.sh $* micro
	benches/stack/wall.sh $* mini
