#!/bin/bash
# run.sh FPWALK LIBRARY-FOLDER: times `stack`, `stack --core`, `record --wall` and backtrace() beside their peers.
set -euo pipefail
[ $# = 2 ] || { echo "usage: run.sh FPWALK LIBRARY-FOLDER" >&2 && exit 2; }
fpwalk=$(realpath "$1") library=$(realpath "$2") top=$(realpath "$(dirname "$0")/../..")
THREADS=100
work=$(mktemp -d)
pid=
trap 'if [ -n "$pid" ]; then kill "$pid"; fi; rm -rf "$work"' EXIT
cd "$work"
unset DEBUGINFOD_URLS

# compare TITLE NAME COMMAND... prints each command's median time, and its ratio to the first's.
compare() {
    local arguments=()
    echo "$1"
    shift
    while (($#)); do
        arguments+=(-n "$1" "$2")
        shift 2
    done
    hyperfine -N --warmup 1 --runs "${RUNS:-10}" --export-csv times.csv "${arguments[@]}" >/dev/null 2>&1
    awk -F, 'NR == 2 { first = $4 }
        NR > 1 { printf "  %-10s %9.1f ms %7.2fx   CPU %9.1f ms\n", $1, 1000 * $4, $4 / first, 1000 * ($5 + $6) }' times.csv
}

eu-stack --version | sed -n 1p
gdb --version | sed -n 1p
for source in tests/programs/stack/hang tests/record/stacks benches/stack/stopped; do
    gcc -O2 -pthread -o "${source##*/}" "$top/$source.c"
done

# Small stacks keep the core small.
(ulimit -s 256 && exec ./hang workers $THREADS >/dev/null) &
pid=$!
sleep 1
gcore -o core $pid >/dev/null 2>&1
backtraces="gdb -batch -nx -ex 'thread apply all bt'"
compare "$THREADS threads, live" fpwalk "$fpwalk stack $pid" eu-stack "eu-stack -p $pid" gdb "$backtraces -p $pid"
compare "$THREADS threads, from a core" fpwalk "$fpwalk stack --core core.$pid" \
    eu-stack "eu-stack -e hang --core core.$pid" gdb "$backtraces hang core.$pid"
kill $pid

echo "How long a running thread is stopped, beside $THREADS that sleep"
./stopped $THREADS >stops &
pid=$!
sleep 1
for _ in {1..200}; do "$fpwalk" stack $pid >/dev/null; done
kill $pid
wait $pid
pid=
sed 's/^/  /' stops

compare "A busy program, 100 frames deep" alone "./stacks 400000 deep" \
    wall "$fpwalk record --wall -q -o wall.data -- ./stacks 400000 deep"

echo "A warm backtrace()"
compile=(gcc -O2 "$top/benches/stack/backtrace.c")
"${compile[@]}" -DBACKTRACE=backtrace -o with-fpwalk "$library/libfpwalk-execinfo.a"
"${compile[@]}" -DBACKTRACE=backtrace -o with-glibc
"${compile[@]}" -DBACKTRACE=unw_backtrace -o with-libunwind -lunwind
for depth in 4 32; do
    for peer in fpwalk glibc libunwind; do printf '  %-10s %s\n' $peer "$("./with-$peer" $depth)"; done
done
