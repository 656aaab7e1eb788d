# The C library. With ARCH it is cross-built: `make install ARCH=riscv64 DESTDIR=rootfs PREFIX=/usr`.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
VERSION = $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
# Kernel builds leave ARCH in the environment, with other names.
LIBRARY_ARCH = $(if $(filter command line,$(origin ARCH)),$(ARCH))

.PHONY: c-library install

c-library: ## Build the C library: target/c-library/ARCH/libfpwalk.a
	tools/c-library.sh $(LIBRARY_ARCH)

install: c-library ## Install the C library, its header and its pkg-config file under PREFIX
	install -D -m 644 -t '$(DESTDIR)$(PREFIX)/include' include/fpwalk.h
	install -D -m 644 -t '$(DESTDIR)$(LIBDIR)' target/c-library/$(or $(LIBRARY_ARCH),native)/libfpwalk.a
	install -d '$(DESTDIR)$(LIBDIR)/pkgconfig'
	sed -e 's|@PREFIX@|$(PREFIX)|' -e 's|@LIBDIR@|$(LIBDIR)|' -e 's|@VERSION@|$(VERSION)|' include/fpwalk.pc.in \
	    >'$(DESTDIR)$(LIBDIR)/pkgconfig/fpwalk.pc'
