#!/bin/bash
# c-library.sh [ARCH]: builds target/c-library/ARCH/libfpwalk.a. Without ARCH it is for this machine, as `native`.
set -euo pipefail
# shellcheck source=qemu/common.sh
. "$(dirname "$0")/../qemu/common.sh"
# shellcheck source=qemu/rust.sh
. "$top/qemu/rust.sh"

if [ -n "${1:-}" ]; then
    select_arch "$1"
else
    arch=native rust_gnu=$(rustc --print host-tuple)
fi
core=()
if [ ! -d "$(rustc --print target-libdir --target "$rust_gnu")" ] && ! rustup target add "$rust_gnu" 2>/dev/null; then
    use_rust_source
    core=(-Zbuild-std=core)
fi
folder=$top/target/c-library
# fpwalk_backtrace starts in a frame of the library's own.
RUSTFLAGS="${RUSTFLAGS:-} -Cforce-frame-pointers=yes" "${CARGO:-cargo}" rustc --manifest-path "$top/Cargo.toml" --locked \
    --lib --crate-type staticlib --no-default-features --features capi,live --profile c-library \
    --target "$rust_gnu" --target-dir "$folder/build" "${core[@]}"
install -D -m 644 "$folder/build/$rust_gnu/c-library/libfpwalk.a" "$folder/$arch/libfpwalk.a"
