#!/bin/bash
# cross.sh ARCH: builds target/cross/ARCH/fpwalk, a static binary with every feature, on glibc.
set -euo pipefail
# shellcheck source=qemu/common.sh
. "$(dirname "$0")/common.sh"
# shellcheck source=qemu/rust.sh
. "$top/qemu/rust.sh"

select_arch "${1:?usage: cross.sh ARCH}"
rustflags=(-Cstrip=debuginfo)
std=()
if [ ! -d "$(rustc --print target-libdir --target "$rust_gnu")" ] && ! rustup target add "$rust_gnu" 2>/dev/null; then
    use_rust_source
    std=("-Zbuild-std=std,panic_abort")
fi
cargo_static "$rust_gnu" release "$top/target/cross/$arch/fpwalk" "${std[@]}"
