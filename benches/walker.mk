.PHONY: bench-walker

bench-walker: ## Time the bare walker beside framehop, on code with and without frame pointers
	@$(CARGO) pkgid framehop | sed 's/.*#//'
	@for kept in yes no; do \
	    printf 'frame pointers %s: ' $$kept; \
	    RUSTFLAGS="-C force-frame-pointers=$$kept" $(CARGO) bench --quiet --locked --target-dir target/bench-walker/$$kept \
	        --no-default-features --features bench-peers --bench walker || exit; \
	done
