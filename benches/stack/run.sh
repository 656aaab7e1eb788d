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

# compare TITLE NAME COMMAND... prints each command's median time and mean CPU time, and their ratios to the first's.
compare() {
    local arguments=()
    echo "$1"
    shift
    while (($#)); do
        arguments+=(-n "$1" "$2")
        shift 2
    done
    hyperfine -N --warmup 1 --runs "${RUNS:-10}" --export-csv times.csv "${arguments[@]}" >/dev/null 2>&1
    awk -F, 'NR == 2 { first = $4; first_cpu = $5 + $6 }
        NR > 1 { printf "  %-10s %9.1f ms %7.3fx   CPU %9.1f ms %7.3fx\n", $1, 1000 * $4, $4 / first, 1000 * ($5 + $6),
            ($5 + $6) / first_cpu }' times.csv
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

# On one CPU, all of fpwalk's time is taken from the program. The CPU times show that under any load.
compare "A busy program, 100 frames deep, on one CPU" alone "taskset -c 0 ./stacks 1000000 deep" \
    wall "taskset -c 0 $fpwalk record --wall -q -o wall.data -- ./stacks 1000000 deep"

# backtrace_with PEER BUILD makes the program PEER.BUILD.
backtrace_with() {
    local source=("$top/benches/stack/backtrace.c" -O2 -DBACKTRACE=backtrace) library_flags=()
    case $1 in
    fpwalk) library_flags=(-u backtrace "$library/libfpwalk-execinfo.a") ;;
    libunwind) source[2]=-DBACKTRACE=unw_backtrace library_flags=("-Wl,--no-as-needed" -lunwind) ;;
    esac
    case $2 in
    frame-pointers) source+=(-fno-omit-frame-pointer) ;;
    library) gcc "${source[@]}" -fPIC -shared -o "$1.so" && source=("./$1.so") ;;
    plugin) source=("$top/benches/stack/plugin-host.c" "-DPLUGIN=\"./$1.so\"" -rdynamic) ;;
    esac
    gcc -o "$1.$2" "${source[@]}" "${library_flags[@]}"
}

printf 'A warm backtrace(), in ns %21s %9s %9s %9s\n' frames fpwalk glibc libunwind
for build in plain frame-pointers library plugin; do
    for peer in fpwalk glibc libunwind; do backtrace_with $peer $build; done
    for stacks in same varied; do
        for depth in 4 32; do
            for peer in fpwalk glibc libunwind; do "./$peer.$build" $depth $stacks; done |
                awk -v what="$build, $stacks stacks" '{ times = times sprintf(" %9d", $4) }
                    NR > 1 && $1 != frames { print "the peers find different numbers of frames"; exit 1 }
                    { frames = $1 } END { printf "  %-38s %6d%s\n", what, frames, times }'
        done
    done
done
