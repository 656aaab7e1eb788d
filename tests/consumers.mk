.PHONY: consumers

consumers: ## Load each export into Go's pprof, the Firefox Profiler and speedscope; needs Node.js 24 or later
	@$(INSTALL_PACKAGES) consumers
	@node -e 'process.exit(parseInt(process.versions.node) < 24 ? 1 : 0)' || \
	    { echo "The Firefox Profiler's command line needs Node.js 24 or later on the PATH." >&2; exit 1; }
	npm install --silent --no-audit --no-fund --ignore-scripts --prefix target/consumers \
	    @firefox-devtools/profiler-cli@0.10.0 speedscope@1.25.0 ajv-cli@5.0.0
	$(CARGO) test --locked --test it views::consumers -- --ignored
