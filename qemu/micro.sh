#!/bin/bash
# micro.sh ARCH: builds target/micro/ARCH/fpwalk, which only records and knows one architecture, and checks its size.
set -euo pipefail
# shellcheck source=qemu/common.sh
. "$(dirname "$0")/common.sh"
# shellcheck source=qemu/rust.sh
. "$top/qemu/rust.sh"
# shellcheck source=qemu/musl.sh
. "$top/qemu/musl.sh"

select_arch "${1:?usage: micro.sh ARCH}"
limit=768
# It reads no unwind tables, so its own would be of no use.
flags=(-Cforce-unwind-tables=no)
case $arch in
riscv64) port=riscv flags+=("-Ctarget-feature=+relax") ;;
# LLVM makes neither MIPS16 nor outlined code for mips, so its code is nearly twice as large.
mips*) port=mips limit=1152 ;;
armv*) port=arm flags+=("-Ctarget-feature=+thumb-mode") ;;
*) port=$arch ;;
esac
small_build "target/micro/$arch/fpwalk" "recorder,$port${MICRO_FEATURES:+,$MICRO_FEATURES}" $limit optimize_for_size "${flags[@]}"
