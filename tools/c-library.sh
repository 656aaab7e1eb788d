#!/bin/bash
# c-library.sh LIBRARY [ARCH]: builds a library in target/c-library/ARCH. Without ARCH it is for this machine, as
# `native`. LIBRARY is `fpwalk` for libfpwalk.a, or `execinfo` for libfpwalk-execinfo.a and libfpwalk-execinfo.so.
set -euo pipefail
# shellcheck source=qemu/common.sh
. "$(dirname "$0")/../qemu/common.sh"
# shellcheck source=qemu/rust.sh
. "$top/qemu/rust.sh"

library=${1:?usage: c-library.sh fpwalk|execinfo [ARCH]}
if [ -n "${2:-}" ]; then
    select_arch "$2"
    tools=$triple-
else
    tools='' arch=native rust_gnu=$(rustc --print host-tuple)
fi
core=()
if [ ! -d "$(rustc --print target-libdir --target "$rust_gnu")" ] && ! rustup target add "$rust_gnu" 2>/dev/null; then
    use_rust_source
    core=(-Zbuild-std=core)
fi
folder=$top/target/c-library
mkdir -p "$folder/$arch"
# Both libraries are built into the same file, so two runs must take turns.
exec 9>"$folder/$arch.lock"
flock 9

# build FEATURES OUTPUT. A backtrace starts in a frame of the library's own, so that keeps a frame pointer.
build() {
    RUSTFLAGS="${RUSTFLAGS:-} -Cforce-frame-pointers=yes" "${CARGO:-cargo}" rustc --manifest-path "$top/Cargo.toml" \
        --locked --lib --crate-type staticlib --no-default-features --features "$1" --profile c-library \
        --target "$rust_gnu" --target-dir "$folder/build" "${core[@]}"
    install -m 644 "$folder/build/$rust_gnu/c-library/libfpwalk.a" "$2"
}

if [ "$library" = fpwalk ]; then
    build capi,live "$folder/$arch/libfpwalk.a"
    exit
fi

# It walks only its own process, so it needs only its own architecture.
case $rust_gnu in
riscv*) port=riscv ;;
aarch64*) port=arm64 ;;
mips*) port=mips ;;
arm*) port=arm ;;
i?86*) port=i386 ;;
*) port=${rust_gnu%%-*} ;;
esac
output=$folder/$arch/libfpwalk-execinfo
build "execinfo,$port" "$output.a"
# libfpwalk.a has these too, and a program may link both.
"${tools}objcopy" --weaken-symbol=fpwalk_regs_load --weaken-symbol=fpwalk_call_on_stack "$output.a"
# It names no C library, so the same file loads into programs on glibc and on musl.
"${tools}gcc" -shared -nostdlib -s -o "$output.so" -Wl,-soname,libfpwalk-execinfo.so,--gc-sections,-z,now,-u,backtrace \
    -Wl,--version-script=<(echo '{ global: backtrace*; local: *; };') "$output.a" -lgcc -lgcc_eh
