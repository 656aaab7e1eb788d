.PHONY: bench-stack

bench-stack: build execinfo ## Compare `stack` with eu-stack and gdb, and backtrace() with glibc's and libunwind's
	@$(INSTALL_PACKAGES) bench bench-stack
	benches/stack/run.sh $(FPWALK) target/c-library/native
