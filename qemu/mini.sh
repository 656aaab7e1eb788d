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
case $arch in
mips*) limit=4096 ;;
*) limit=3072 ;;
esac
# Where its cost is measured and the limit leaves room, fpwalk's own code is built for speed.
case $arch in
riscv64 | arm64 | mips | mipsel)
    cargo_flags=(--config profile.mini.package.fpwalk.opt-level=3)
    # Cargo links again only if a flag has changed.
    last_rustflags=("-Clink-arg=-Wl,-T,$top/qemu/mini.ld" "--cfg=order_$(cksum <"$top/qemu/mini.ld" | cut -d' ' -f1)")
    # A decoded instruction has 88 bytes, and by default each move of one calls memcpy.
    [ "$arch" = arm64 ] || last_rustflags+=(-Cllvm-args=-max-store-{memcpy,memset}"=32")
    ;;
esac
# The smallest code, as in the micro build, inlines next to nothing, and the recorder's time goes into calls.
CARGO_PROFILE_MINI_OPT_LEVEL=s small_build "target/mini/$arch/fpwalk" "$2" $limit ""
