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
# It reads no rules from unwind tables, so its own would be of no use. Nor does it print a value with `{:?}`.
flags=(-Cforce-unwind-tables=no -Zfmt-debug=none)
# What is hoisted out of a loop is mostly spilled.
last_rustflags=(-Cllvm-args=-disable-machine-licm)
# A call of memcpy is shorter than its loads and stores. In Thumb-2, this flag makes LLVM copy a single word with
# `ldmia.w`, which the architecture leaves unpredictable and qemu 7.2 traps.
[ "$arch" = armv7 ] || last_rustflags+=(-Cllvm-args=-max-store-memcpy=1)
# The pipeline of LTO leaves something for the ordinary one to find.
last_rustflags+=('-Cpasses=default<Oz>')

# use_outliner ISA [CC-FLAG...] has qemu/outline do what LLVM's outliner does on riscv, arm64 and arm.
use_outliner() {
    local program=$top/target/static/outline-$arch
    mkdir -p "$(dirname "$program")"
    rustc -O --edition 2024 -o "$program" "$top/qemu/outline/main.rs"
    export OUTLINE="$program $1" OUTLINE_CC="$triple-gcc ${*:2}"
    last_rustflags+=(--emit=asm -Clinker-flavor=gcc "-Clinker=$top/qemu/outline/link.sh")
    # Cargo links again only if a flag has changed.
    last_rustflags+=("--cfg=outliner_$(cat "$top"/qemu/outline/* | cksum | cut -d' ' -f1)")
    # Code that is rearranged less repeats more.
    last_rustflags+=(-Cllvm-args={-pre-RA-sched=source,-enable-misched=false})
    last_rustflags+=(-Cllvm-args={-enable-post-misched=false,-post-RA-scheduler=false})
    last_rustflags+=(-Cllvm-args={-disable-machine-sink,-disable-constant-hoisting})
}

port=$arch
case $arch in
riscv64) port=riscv ;;
armv7) port=arm flags+=("-Ctarget-feature=+thumb-mode") ;;
# The system calls of rustix, which tempfile uses, don't assemble as ARMv5's Thumb.
armv5) port=arm flags+=("-Ctarget-feature=+thumb-mode" --cfg=rustix_use_libc) ;;
mips*) port=mips limit=640 ;;
# The outliner's routines are called, which would overwrite the red zone.
x86_64) flags+=(-Cno-redzone -Zplt=yes) ;;
powerpc)
    # These ways to speed code up make it longer.
    last_rustflags+=(-Cllvm-args=-disable-{ppc-instr-form-prep,ppc-ctrloops,lsr,machine-cse,block-placement,licm-promotion})
    last_rustflags+=(-Cllvm-args=-enable-{pre,load-pre}"=false")
    last_rustflags+=(-Cllvm-args={-enable-ppc-branch-coalesce,-tail-merge-size=1,-split-spill-mode=size})
    # The outliner reaches each constant with one instruction, unless they are merged.
    last_rustflags+=(-Cllvm-args=-enable-global-merge=false)
    ;;
esac
case $arch in
mips | mipsel) use_outliner mips -msoft-float -fno-pie -mno-shared -mplt ;;
mips64el) use_outliner mips -fno-pie ;;
powerpc | x86_64) use_outliner "$arch" ;;
# LLVM's outliner runs once. On armv7, LLVM 22's second round puts a call into a routine that has not saved its link register.
*) last_rustflags+=(-Cllvm-args=-enable-machine-outliner) ;;
esac
small_build "target/micro/$arch/fpwalk" "recorder,$port${MICRO_FEATURES:+,$MICRO_FEATURES}" $limit optimize_for_size "${flags[@]}"
