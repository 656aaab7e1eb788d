#!/bin/bash
# Makes the demo recording again: `perf record --call-graph fp` of tests/demo/gateway.c on the riscv64 board.
set -euo pipefail
# shellcheck source=qemu/common.sh
. "$(dirname "$0")/common.sh"
# shellcheck source=qemu/board.sh
. "$top/qemu/board.sh"

need clang-19 clang-19
need ld.lld-19 lld-19
select_board riscv64
demo=$top/tests/demo
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

mkdir "$work/root"
install_perf "$work/root"
clang-19 --target="$triple" -O2 -fno-omit-frame-pointer -fno-unroll-loops -ffreestanding -nostdlib -static \
    -fuse-ld=lld -Wl,--build-id=sha1 -Wall -Werror -o "$work/root/usr/bin/gateway" "$demo/gateway.c"

cat >"$work/job" <<'END'
perf record -e cpu-clock -F 1999 --call-graph fp --no-bpf-event -o perf.data -- /usr/bin/gateway
perf buildid-list --kernel >kernel-id
perf script -F ip | tr -d ' \t' | sort -u >addresses
cat /proc/kallsyms >kallsyms
END
"$top/qemu/boot.sh" riscv64 "$work/root" "$work/job" "$work/out"

rm -rf "$demo/sysroot"
install -D -m 644 "$work/out/perf.data" "$demo/perf.data"
install -D -m 644 "$work/root/usr/bin/gateway" "$demo/sysroot/usr/bin/gateway"

# Of 4 MB of kernel symbols, keep the text's bounds and the two on either side of each recorded address.
id=$(cat "$work/out/kernel-id")
symbols=$demo/sysroot/.debug/.build-id/${id:0:2}/${id:2}
mkdir -p "$symbols"
grep '^ffff' "$work/out/addresses" | sed 's/$/ ~/' | LC_ALL=C sort - "$work/out/kallsyms" | awk '
    $2 == "~" { print before; wanted = 1; next }
    wanted || $3 ~ /^_[se]?text$/ { print }
    { before = $0; wanted = 0 }' | uniq >"$symbols/kallsyms"
