# The C library. With ARCH it is cross-built: `make install ARCH=riscv64 DESTDIR=rootfs PREFIX=/usr`.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
VERSION = $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
# Kernel builds leave ARCH in the environment, with other names.
LIBRARY_ARCH = $(if $(filter command line,$(origin ARCH)),$(ARCH))

LIBRARY_FOLDER = target/c-library/$(or $(LIBRARY_ARCH),native)
EXECINFO_HEADER = $(DESTDIR)$(PREFIX)/include/execinfo.h

.PHONY: c-library execinfo install

c-library: ## Build the C library: target/c-library/ARCH/libfpwalk.a
	tools/c-library.sh fpwalk $(LIBRARY_ARCH)

execinfo: ## Build backtrace() for musl: target/c-library/ARCH/libfpwalk-execinfo.a and .so
	tools/c-library.sh execinfo $(LIBRARY_ARCH)

install: c-library execinfo ## Install the C libraries, their headers and a pkg-config file under PREFIX
	install -D -m 644 -t '$(DESTDIR)$(PREFIX)/include' include/fpwalk.h
	install -D -m 644 -t '$(DESTDIR)$(LIBDIR)' $(LIBRARY_FOLDER)/libfpwalk.a $(LIBRARY_FOLDER)/libfpwalk-execinfo.a
	install -m 755 -t '$(DESTDIR)$(LIBDIR)' $(LIBRARY_FOLDER)/libfpwalk-execinfo.so
	@# The C library's own header declares the same functions, and stays.
	if [ ! -e '$(EXECINFO_HEADER)' ] || grep -q FPWALK '$(EXECINFO_HEADER)'; then \
	    install -m 644 include/execinfo.h '$(EXECINFO_HEADER)'; fi
	install -d '$(DESTDIR)$(LIBDIR)/pkgconfig'
	sed -e 's|@PREFIX@|$(PREFIX)|' -e 's|@LIBDIR@|$(LIBDIR)|' -e 's|@VERSION@|$(VERSION)|' include/fpwalk.pc.in \
	    >'$(DESTDIR)$(LIBDIR)/pkgconfig/fpwalk.pc'
