#!/bin/bash
# uclibc.sh ARCH prints a folder with the headers and static library of uClibc-ng, for armv5 or mipsel. It builds them
# once from Debian's source, as Buildroot would: for size, with threads, and without unwind tables.
set -euo pipefail
# shellcheck source=qemu/common.sh
. "$(dirname "$0")/../common.sh"
# shellcheck source=qemu/debian.sh
. "$top/qemu/debian.sh"

select_arch "$1"
case $arch in
armv5) port=arm options=(CONFIG_ARM_EABI=y UCLIBC_HAS_FPU=n) ;;
mipsel) port=mips options=(CONFIG_MIPS_O32_ABI=y) ;;
*) die "uClibc-ng is built for armv5 and mipsel only" ;;
esac

build() {
    debian_use bookworm "$(dpkg --print-architecture)"
    debian_extract uclibc-source './usr/src/uClibc*.tar.xz' | tar -xJ --strip-components=1
    mkdir kernel
    cp -rL "/usr/$triple"/include/{asm,asm-generic,linux} kernel
    printf '%s\n' "TARGET_$port=y" ARCH_WANTS_LITTLE_ENDIAN=y HAVE_SHARED=n UCLIBC_HAS_THREADS_NATIVE=y DOSTRIP=n \
        "KERNEL_HEADERS=\"$PWD/kernel\"" 'DEVEL_PREFIX="/"' 'UCLIBC_EXTRA_CFLAGS="-fno-pie"' "${options[@]}" >.config
    local make=(make -s "-j$jobs" "ARCH=$port" "CROSS_COMPILE=$triple-" "PREFIX=$PWD/out")
    "${make[@]}" olddefconfig
    "${make[@]}" install_dev >build.log 2>&1 || die "uClibc-ng did not build: see $PWD/build.log"
    # Its start-up code needs two variables that only a build with a dynamic loader has.
    echo 'unsigned _dl_pagesize, _dl_tls_static_size = 2048;' | "$triple-gcc" -fno-pie -xc -c -o loader.o -
    "$triple-ar" rs out/lib/libc.a loader.o
    cp -r kernel/. out/include
}

once "$cache/uclibc/$arch" build >&2
echo "$cache/uclibc/$arch"
