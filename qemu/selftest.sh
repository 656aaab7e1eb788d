#!/bin/bash
# selftest.sh ARCH FPWALK HOST-FPWALK: runs a cross-built fpwalk's self-test under qemu-user, and has it read
# recordings of other architectures, with the same output as the host's binary.
set -euo pipefail
# shellcheck source=qemu/common.sh
. "$(dirname "$0")/common.sh"

[ $# = 3 ] || die "usage: selftest.sh ARCH FPWALK HOST-FPWALK"
select_arch "$1"
need "qemu-$qemu_arch-static" qemu-user-static
guest=(timeout --foreground -s KILL 120 "qemu-$qemu_arch-static")
# The small builds must run on the least of their kind: a 24Kc has no FPU, and an ARM926 neither that nor ARMv6.
case $2 in
*/mini/mips/* | */mini/mipsel/*) guest+=(-cpu 24Kc) ;;
*/armv5/*) guest+=(-cpu arm926) ;;
esac
guest+=("$2")
host=$3

"${guest[@]}" selftest

# same_output FOLDER reads FOLDER/perf.data with the files in FOLDER/sysroot.
same_output() {
    local command input=(-i "$top/$1/perf.data" --symfs "$top/$1/sysroot") expected found
    for command in script folded report; do
        expected=$("$host" "$command" "${input[@]}" 2>/dev/null) || die "the host's '$command' fails on $1"
        found=$("${guest[@]}" "$command" "${input[@]}" 2>/dev/null) || die "'$command' fails on $1 under $arch"
        # A small build lacks `doctor`, so its advice sends the user to the host.
        diff <(echo "$expected") <(echo "${found//\` on the host/\`}") || die "'$command' of $1 differs between the host and $arch"
    done
    echo "ok   $arch reads $1 as the host does"
}
same_output tests/demo
same_output tests/record/mips
