#!/bin/bash
# boot.sh BOARD ROOT JOB OUT: boots BOARD from an initramfs of BusyBox and the folder ROOT, runs the
# shell script JOB there, and puts the files that it writes into the folder OUT. Fails if JOB does.
# KERNEL names another kernel, CPUS the number of processors, and ICOUNT_SHIFT=N makes an instruction take 2^N ns.
# MEMORY gives the board that many MiB.
set -euo pipefail
# shellcheck source=qemu/common.sh
. "$(dirname "$0")/common.sh"
# shellcheck source=qemu/board.sh
. "$top/qemu/board.sh"

[ $# = 4 ] || die "usage: boot.sh BOARD ROOT JOB OUT"
select_board "$1"
root=$2 job=$3 out=$4
need cpio cpio
fetch_board
need "${emulator[0]}" "qemu-system-misc or qemu-system-arm"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -a "$root" "$work/root"
install -D "$board/busybox" "$work/root/bin/busybox"
install "$top/qemu/init" "$work/root/init"
cp "$job" "$work/root/job"
(cd "$work/root" && find . | cpio --quiet -o -H newc -R 0:0) >"$work/initramfs"

# With -icount the board runs one instruction every 4 ns of its own time, whatever the host's load, and
# the timer can interrupt any instruction: otherwise no sample would ever land inside a prologue.
timing=(-icount "shift=${ICOUNT_SHIFT:-2},sleep=off" -rtc clock=vm)
# qemu 7.2 doesn't get a second processor started while it counts instructions.
[ "${CPUS:-1}" = 1 ] || timing=()
mkdir -p "$out"
touch "$work/console"
timeout --foreground -s KILL "${BOOT_SECONDS:-900}" "${emulator[@]}" "${machine[@]}" -smp "${CPUS:-1}" ${MEMORY:+-m "$MEMORY"} \
    "${timing[@]}" -nic none -display none -monitor none -no-reboot \
    -serial "file:$work/console" -kernel "${KERNEL:-$board/kernel}" -initrd "$work/initramfs" \
    -append "console=$console quiet panic=-1 cryptomgr.notests" </dev/null 2>"$out/qemu.log" ||
    echo "qemu ended with status $?: $(cat "$out/qemu.log")" >&2

tr -d '\r' <"$work/console" >"$work/text"
sed '/^--- files ---$/,$d' "$work/text" >"$out/console.log"
if grep -qx -- '--- end ---' "$work/text"; then
    sed '0,/^--- files ---$/d; /^--- end ---$/,$d' "$work/text" | base64 -d | tar -xzm --no-same-owner -C "$out"
    [ "$(cat "$out/status")" != 0 ] || exit 0
fi
tail -n 30 "$out/console.log" >&2
die "$job failed on $arch: see $out/console.log"
