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
limit=512
case $arch in
riscv64) port=riscv ;;
mips*) port=mips limit=640 ;;
armv*) port=arm ;;
*) port=$arch ;;
esac
# It reads no unwind tables, so its own would be of no use.
small_build "target/micro/$arch/fpwalk" "recorder,$port${MICRO_FEATURES:+,$MICRO_FEATURES}" $limit -Cforce-unwind-tables=no
