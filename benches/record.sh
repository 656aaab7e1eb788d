#!/bin/bash
# record.sh host|BOARD: what recording costs with fpwalk, and with `perf record` in both of its modes.
# On the host it runs $FPWALK and $PERF; on a board, the small build and Debian's perf.
set -euo pipefail
# shellcheck source=qemu/common.sh
. "$(dirname "$0")/../qemu/common.sh"
# shellcheck source=qemu/board.sh
. "$top/qemu/board.sh"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/out"

# Each recorder runs the workload for no rounds and for many, which parts its fixed cost from the rest.
# job RUNS ROUNDS PROGRAM
job() {
    echo "runs=$1 rounds=$2 program=$3"
    cat <<'END'
perf --version >version
while [ $((runs -= 1)) -ge 0 ]; do
    for length in 0 $rounds; do
        measure none.$length $program $length
        for mode in fpwalk fp dwarf; do
            recorder="perf record --no-bpf-event --no-buildid-cache --call-graph $mode"
            [ $mode != fpwalk ] || recorder="fpwalk record"
            measure $mode.$length $recorder -q -e cpu-clock -F 999 -o data -- $program $length
            [ $length = 0 ] || echo "$(wc -c <data) $(fpwalk script -i data -F tid 2>/dev/null | grep -c .)" >$mode.size
            rm data
        done
    done
done
END
}

if [ "${1:?usage: record.sh host|BOARD}" = host ]; then
    rounds=1000000
    triple=$(gcc -dumpmachine)
    need "${PERF:=perf}" linux-perf
    build_workload "$work/root"
    ln -s "$(realpath "${FPWALK:-$top/target/release/fpwalk}")" "$work/root/usr/bin/fpwalk"
    ln -s "$(realpath "$(command -v "$PERF")")" "$work/root/usr/bin/perf"
    job "${RUNS:-5}" $rounds "$work/root/usr/fp/stacks" >"$work/job"
    (cd "$work/out" && PATH=$work/root/usr/bin:$PATH sh -e "$work/job")
else
    rounds=20000
    select_board "$1"
    [ -n "$suite" ] || die "Debian has no perf for $arch"
    mkdir "$work/root"
    install_perf "$work/root"
    install_workload "$work/root"
    job 1 $rounds /usr/fp/stacks >"$work/job"
    "$top/qemu/boot.sh" "$arch" "$work/root" "$work/job" "$work/out"
fi

cd "$work/out"
# The run with the least CPU time, as "CPU-MS PEAK-KIB".
best() { sort -nk2 "$1" | awk 'NR == 1 { print $2, $3 }'; }
read -r alone _ < <(best none.$rounds)
read -r alone_fixed _ < <(best none.0)
echo "$1, $(cat version): the workload alone takes $alone ms of CPU time"
printf '%-32s %8s %9s %13s %11s\n' recorder fixed/ms overhead bytes/sample memory/KiB
for mode in fpwalk fp dwarf; do
    name="perf record --call-graph $mode"
    [ $mode != fpwalk ] || name="fpwalk record"
    read -r fixed _ < <(best $mode.0)
    read -r total memory < <(best $mode.$rounds)
    read -r bytes samples <$mode.size
    overhead=$(awk "BEGIN { print 100 * ($total - $fixed) / ($alone - $alone_fixed) - 100 }")
    printf '%-32s %8d %8.1f%% %13d %11d\n' "$name" $((fixed - alone_fixed)) "$overhead" $((bytes / samples)) "$memory"
done
