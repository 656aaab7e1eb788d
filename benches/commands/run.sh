#!/bin/sh
# run.sh FPWALK PERF SAMPLY: records four workloads on this machine, times the three tools on them, and prints
# Markdown tables. Recordings stay in target/bench; with KEEP=1, those that are there are used again.
set -eu

[ $# -eq 3 ] || { echo "usage: $0 FPWALK PERF SAMPLY" >&2; exit 2; }
fpwalk=$1 perf=$2 samply=$3
for tool in "$fpwalk" "$perf" "$samply"; do
    command -v "$tool" >/dev/null || {
        echo "$tool was not found. Name the peers: make bench PERF=/path/to/perf SAMPLY=/path/to/samply" >&2
        exit 1
    }
done
repeat=target/release/examples/repeat
work=$PWD/target/bench
# The samples of two processors for this long: about 850,000 chains, or 100,000 stack dumps.
duration=${DURATION:-17}
mkdir -p "$work"

note() { echo "$*" >&2; }

# record NAME FREQUENCY CALL_GRAPH COMMAND...
record() {
    data=$work/$1.data frequency=$2 call_graph=$3
    shift 3
    [ -n "${KEEP:-}" ] && [ -s "$data" ] && return
    note "recording $data"
    rm -rf "$data" "$work/cargo"
    # timeout's status says only that the time was up.
    "$perf" record -q --no-buildid-cache -e cpu-clock -F "$frequency" --call-graph "$call_graph" -o "$data" -- \
        timeout "$duration" "$@" >/dev/null 2>&1 || true
    "$fpwalk" info --strict "$data" >/dev/null 2>"$work/log" || {
        cat "$work/log" >&2
        note "perf could not record. It needs root, or kernel.perf_event_paranoid at 1 or less."
        exit 1
    }
}

# measure RUNS COMMAND: sets `seconds` to the median wall time and `megabytes` to the peak memory. The first run warms
# the cache and gives the memory; it is the only one if it takes over ten seconds.
measure() {
    note "  $2"
    # shellcheck disable=SC2086 # The command is split into words here as hyperfine splits it.
    /usr/bin/time -f '%e %M' -o "$work/time" $2 >/dev/null 2>"$work/log" || { cat "$work/log" >&2; exit 1; }
    read -r seconds kilobytes <"$work/time"
    megabytes=$((kilobytes / 1024))
    if [ "${seconds%.*}" -lt 10 ]; then
        hyperfine --shell=none --style=none --runs "$1" --export-csv "$work/time" "$2" >/dev/null 2>&1
        seconds=$(awk -F, 'NR == 2 { print $(NF - 4) }' "$work/time")
    fi
}

cell() { printf ' %.2f s, %s MB |' "$seconds" "$megabytes"; }
ratio() { awk -v ours="$1" -v theirs="$2" 'BEGIN { printf " %.1f× |", theirs / ours }'; }
samples() { "$fpwalk" info "$1" 2>/dev/null | awk '$1 == "samples" { print $2; exit }'; }
size() { echo $(($(wc -c <"$1") / 1000000)); }

compare() {
    data=$work/$1.data
    peers=$(printf '| %s | %s | %s MB |' "$1" "$(samples "$data")" "$(size "$data")")
    measure 3 "$perf script --no-inline -i $data"
    perf_script=$seconds peers=$peers$(cell)
    measure 3 "$perf report --stdio --no-inline -i $data"
    perf_report=$seconds peers=$peers$(cell)
    measure 3 "$samply import --save-only -o $work/samply.json $data"
    fastest=$(printf '%s\n' "$perf_script" "$perf_report" "$seconds" | sort -g | head -n 1) peers=$peers$(cell)
    measure 5 "cat $data"
    printf '%s %.2f s |\n' "$peers" "$seconds" >>"$work/peers.md"
    measure 5 "$fpwalk script $data"
    ours="| $1 |$(cell)$(ratio "$seconds" "$perf_script")"
    for command in folded report; do
        measure 5 "$fpwalk $command $data"
        ours=$ours$(cell)$(ratio "$seconds" "$fastest")
    done
    echo "$ours" >>"$work/ours.md"
}

# peak INPUT: the peak memory of `folded`. A pipe has no date to prove the host's files by, so they are named.
peak() {
    /usr/bin/time -f %M -o "$work/time" "$fpwalk" folded --strict --symfs / -i "$1" >/dev/null 2>"$work/log" || { cat "$work/log" >&2; exit 1; }
    printf ' %s MB |' $(($(cat "$work/time") / 1024))
}

grow() {
    note "  $1, ten times as long"
    data=$work/$1.data
    printf '| %s |' "$1"
    peak "$data"
    "$repeat" "$data" 10 >"$work/long.data"
    printf ' %s MB |' "$(size "$work/long.data")"
    peak "$work/long.data"
    rm "$work/long.data"
    "$repeat" "$data" 10 | peak -
    echo
}

cc -O2 -fno-omit-frame-pointer -o "$work/maze" benches/commands/maze.c
record maze-fp 25000 fp "$work/maze"
record maze-dwarf 3000 dwarf "$work/maze"
record cargo-fp 25000 fp cargo build --release --offline --jobs 2 --target-dir "$work/cargo"
record cargo-dwarf 3000 dwarf cargo build --release --offline --jobs 2 --target-dir "$work/cargo"
sync

rm -f "$work/peers.md" "$work/ours.md"
for name in maze-fp cargo-fp maze-dwarf cargo-dwarf; do compare $name; done
for name in maze-fp cargo-fp maze-dwarf cargo-dwarf; do grow $name; done >"$work/growth.md"
measure 20 "$fpwalk script -i tests/demo/perf.data --symfs tests/demo/sysroot"

cat <<EOF
$("$fpwalk" --version), $("$perf" --version), $("$samply" --version); $(nproc) processors,$(sed -n '/^model name/{s/.*://p;q}' /proc/cpuinfo)

| Recording | Samples | Size | perf script | perf report | samply import | cat |
|---|--:|--:|--:|--:|--:|--:|
$(cat "$work/peers.md")

| Recording | script | against perf script | folded | against the fastest peer | report | against the fastest peer |
|---|--:|--:|--:|--:|--:|--:|
$(cat "$work/ours.md")

| Recording | Peak memory of folded | Size at ten times | From a file | From a pipe |
|---|--:|--:|--:|--:|
$(cat "$work/growth.md")

\`script\` on the riscv64 demo recording, with kernel symbols, start to end: $(awk "BEGIN { printf \"%.0f\", 1000 * $seconds }") ms
EOF
