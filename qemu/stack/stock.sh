# shellcheck shell=bash disable=SC2034,SC2154
# Sourced after common.sh: builds programs as device images do. They link musl, are made for size, and have no frame
# pointers, unwind tables, build ids or section headers. On mips they are MIPS16.

# shellcheck source=qemu/musl.sh
. "$top/qemu/musl.sh"

shared_musl() {
    local home=$cache/musl/$arch-shared
    "$cache/musl/source/configure" --target="$triple" --prefix="$home" --disable-static --disable-optimize \
        CC="$triple-gcc" CFLAGS="-w -Os -Wl,--build-id=none $(musl_abi_flags)" >configure.log
    make -s "-j$jobs" DESTDIR="$PWD/staged" install
    mv "staged$home" out
    local loader
    loader=/lib/$(ls staged/lib)
    sh "$cache/musl/source/tools/musl-gcc.specs.sh" "$home/include" "$home/lib" "$loader" >out/specs
    echo "$loader" >out/loader
}

# stock_install FILE PATH copies FILE to PATH without its section headers, as sstrip does.
stock_install() {
    mkdir -p "$(dirname "$2")"
    llvm-objcopy-19 --strip-sections "$1" "$2"
    chmod +x "$2"
}

# use_stock ROOT UNSTRIPPED sets `stock_cc` for the selected architecture, and puts its musl into both folders.
use_stock() {
    local musl=$cache/musl/$arch-shared loader
    once "$cache/musl/source" musl_source
    once "$musl" shared_musl
    loader=$(cat "$musl/loader")
    install -D "$musl/lib/libc.so" "$2$loader"
    stock_install "$musl/lib/libc.so" "$1$loader"
    stock_cc=("$triple-gcc" -specs "$musl/specs" -Os -fomit-frame-pointer -fno-{asynchronous-,}unwind-tables
        "-Wl,--build-id=none")
    [ "$arch" != powerpc ] || stock_cc+=("$(musl_abi_flags)" -msecure-plt "-Wl,--secure-plt")
    [[ $arch != mips* ]] || stock_cc+=(-mips16 -minterlink-mips16)
}
