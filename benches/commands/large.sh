#!/bin/bash
# large.sh FPWALK PERF ARCH...: records over 4 GiB on this machine. Each architecture's small build must then print
# the same for it as FPWALK does, under qemu-user.
set -euo pipefail
# shellcheck source=qemu/common.sh
. "$(dirname "$0")/../../qemu/common.sh"

[ $# -ge 3 ] || die "usage: large.sh FPWALK PERF ARCH..."
host=$1 perf=$2
shift 2
work=$top/target/bench
data=$work/large.data
mkdir -p "$work"
trap 'rm -f "$data"' EXIT

cc -O2 -fno-omit-frame-pointer -o "$work/maze" "$top/benches/commands/maze.c"
# timeout's status says only that the time was up.
"$perf" record -q --no-buildid-cache -e cpu-clock:u -F 3000 -m 16M --call-graph dwarf -o "$data" -- \
    timeout 100 "$work/maze" >/dev/null || true
size=$(wc -c <"$data")
[ "$size" -gt $((1 << 32)) ] || die "perf recorded only $size bytes"

"$host" folded --strict "$data" >"$work/large.folded"
samples=$(awk '{ sum += $NF } END { print sum }' "$work/large.folded")
for name in "$@"; do
    select_arch "$name"
    /usr/bin/time -f '%e s, %M KiB' -o "$work/time" timeout --foreground -s KILL 600 \
        "qemu-$qemu_arch-static" "$top/target/mini/$arch/fpwalk" folded --strict "$data" | cmp - "$work/large.folded"
    echo "$arch: $size bytes and $samples samples, as on the host; $(cat "$work/time") with the emulator"
done
