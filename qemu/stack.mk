# Stacks without perf events, on the emulated boards. Narrow it with BOARDS.

.PHONY: stack-boards

stack-boards: ## Check `stack`, core_pattern and `record --wall` on real kernels under qemu-system
stack-boards: $(addprefix stack-board-,$(BOARDS))

stack-board-%: micro-% build
	@$(INSTALL_PACKAGES) board-$* stack-boards
	qemu/stack/check.sh $* $(abspath $(FPWALK))
