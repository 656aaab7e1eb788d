#!/bin/bash
# check-board.sh BOARD HOST-FPWALK: records a program with known stacks on BOARD with the small build, reads
# the recordings there and on the host, and checks the stacks, the files' sizes and the recorder's memory.
# With BUILD=micro it takes that build, and reads only on the host.
set -euo pipefail
# shellcheck source=qemu/common.sh
. "$(dirname "$0")/common.sh"
# shellcheck source=qemu/board.sh
. "$top/qemu/board.sh"
# shellcheck source=qemu/stack/stock.sh
. "$top/qemu/stack/stock.sh"

MIN_EXACT_PERCENT=98 MIN_SAMPLES=1000 MAX_SAMPLE_BYTES=250 MAX_MEMORY_KIB=8192
# The kernel's functions for the workload's system calls. Together they get twenty samples or more.
SYSTEM_CALLS='sys_(getppid|tg?kill|(rt_)?sig(return|procmask)|clock_gettime|execve|clone|exit|mmap|mprotect|openat)'

[ $# = 2 ] || die "usage: check-board.sh BOARD HOST-FPWALK"
select_board "$1"
host=$2 out=$top/target/boards/$arch
root=$out/root
rm -rf "$out"
install_workload "$root" "${BUILD:-mini}"
# A third build is made as on OpenWrt: on musl, without section headers, and on mips as MIPS16.
unstripped=$out/unstripped
use_stock "$root" "$unstripped"
mkdir -p "$unstripped/usr/stock"
"${stock_cc[@]}" -o "$unstripped/usr/stock/stacks" "$top/tests/record/stacks.c"
stock_install "$unstripped/usr/stock/stacks" "$root/usr/stock/stacks"

echo "binary=${BUILD:-mini}" >"$out/job"
cat >>"$out/job" <<'END'
[ $binary != mini ] || fpwalk selftest >selftest.txt || { cat selftest.txt; exit 1; }
for build in fp bare stock; do
    measure $build.cost fpwalk record -e cpu-clock -F 999 -o $build.data -- /usr/$build/stacks 28000
    [ $binary = mini ] || continue
    fpwalk script -i $build.data >$build.board.txt
    fpwalk report -i $build.data >$build.report.txt
done
sleep 9 &
sleep 1
fpwalk stack $! >stack.txt
END
"$top/qemu/boot.sh" "$arch" "$root" "$out/job" "$out"

if ! grep -q ': sleeping in ' "$out/stack.txt" || grep -q 'stop:' "$out/stack.txt"; then
    die "$out/stack.txt is not the whole stack of BusyBox's sleep"
fi

failed=
printf '%-8s %-5s %-8s %8s %8s %13s %11s\n' board build "read on" samples exact bytes/sample "memory/KiB"
for build in fp bare stock; do
    "$host" script -i "$out/$build.data" --symfs "$unstripped" --symfs "$root" >"$out/$build.host.txt"
    # The board has no names for the stock build.
    readers=host
    if [ $build != stock ] && [ "${BUILD:-mini}" = mini ]; then
        readers="board host"
        grep -qw shapes "$out/$build.report.txt" || die "$out/$build.report.txt lacks the function that calls most others"
    fi
    grep -Eq "$SYSTEM_CALLS.*kernel.kallsyms" "$out/$build.host.txt" ||
        die "$out/$build.host.txt names none of the workload's system calls"
    read -r _ _ memory <"$out/$build.cost"
    for reader in $readers; do
        read -r exact samples < <(awk -f "$top/tests/record/exact.awk" "$top/tests/record/stacks.stacks" \
            "$out/$build.$reader.txt" 2>"$out/$build.$reader.misses")
        ((samples >= MIN_SAMPLES)) || die "$out/$build.$reader.txt has only $samples samples"
        bytes=$(($(stat -c %s "$out/$build.data") / samples)) permille=$((exact * 1000 / samples))
        printf '%-8s %-5s %-8s %8d %5d.%d%% %13d %11d\n' \
            "$arch" "$build" "$reader" "$samples" $((permille / 10)) $((permille % 10)) "$bytes" "$memory"
        ((permille >= MIN_EXACT_PERCENT * 10 && bytes <= MAX_SAMPLE_BYTES && memory <= MAX_MEMORY_KIB)) || failed=yes
    done
done
[ -z "$failed" ] || die "wanted $MIN_EXACT_PERCENT% exact, $MAX_SAMPLE_BYTES bytes and $MAX_MEMORY_KIB KiB: see $out"
