#!/bin/bash
# mini.sh ARCH FEATURES: builds target/mini/ARCH/fpwalk, the small static binary for boards, and checks its size.
set -euo pipefail
# shellcheck source=qemu/common.sh
. "$(dirname "$0")/common.sh"
# shellcheck source=qemu/rust.sh
. "$top/qemu/rust.sh"
# shellcheck source=qemu/musl.sh
. "$top/qemu/musl.sh"

[ $# = 2 ] || die "usage: mini.sh ARCH FEATURES"
select_arch "$1"
output=$top/target/mini/$arch/fpwalk
use_rust_source
fetch_musl
rustflags=("${musl_flags[@]}" -Zunstable-options -Cpanic=immediate-abort)
cargo_static "$rust_musl" mini "$output" --no-default-features --features "$2" \
    -Zbuild-std=std,panic_abort -Zbuild-std-features=optimize_for_size

case $arch in
mips*) limit=2048 ;;
*) limit=1536 ;;
esac
size=$(kibibytes "$output")
[ "$size" -le "$limit" ] || die "$output has $size KiB, over the limit of $limit KiB"
echo "target/mini/$arch/fpwalk: $size KiB"
