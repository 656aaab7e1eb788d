#!/bin/sh
# run.sh FPWALK PERF SAMPLY: records four workloads on this machine and one on a board, times the three tools on them,
# and prints Markdown tables. Recordings stay in target/bench; with KEEP=1, those that are there are used again.
# FIELD names a folder of archives with short recordings from boards, and BASELINE an earlier fpwalk to compare with.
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
field=${FIELD:-../shared/field}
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

# compare NAME [ROOT]: ROOT holds the recorded files, if they are not this machine's.
compare() {
    data=$work/$1.data symfs=${2:+--symfs $2}
    peers=$(printf '| %s | %s | %s MB |' "$1" "$(samples "$data")" "$(size "$data")")
    measure 3 "$perf script --no-inline -i $data $symfs"
    perf_script=$seconds peers=$peers$(cell)
    measure 3 "$perf report --stdio --no-inline -i $data $symfs"
    perf_report=$seconds peers=$peers$(cell)
    measure 3 "$samply import --save-only -o $work/samply.json $data"
    fastest=$(printf '%s\n' "$perf_script" "$perf_report" "$seconds" | sort -g | head -n 1) peers=$peers$(cell)
    measure 5 "cat $data"
    printf '%s %.2f s |\n' "$peers" "$seconds" >>"$work/peers.md"
    measure 5 "$fpwalk script $data $symfs"
    ours="| $1 |$(cell)$(ratio "$seconds" "$perf_script")"
    for command in folded report; do
        measure 5 "$fpwalk $command $data $symfs"
        ours=$ours$(cell)$(ratio "$seconds" "$fastest")
    done
    echo "$ours" >>"$work/ours.md"
    against "$1" "taskset -c 0 $fpwalk" >>"$work/cores.md"
    [ -z "${BASELINE:-}" ] || against "$1" "$BASELINE" >>"$work/baseline.md"
}

# against NAME OTHER: a row with the times of OTHER and of fpwalk on `data`, for each command.
against() {
    printf '| %s |' "$1"
    for command in script folded report; do
        measure 3 "$2 $command $data $symfs"
        other=$seconds
        measure 3 "$fpwalk $command $data $symfs"
        printf ' %.2f s, %.2f s |' "$other" "$seconds"
    done
    echo
}

# from_cold BOARD PROGRAM: a row for one of the short recordings.
from_cold() {
    input="-i $work/field/$1/$2.stack.data --symfs $work/field/$1/sysroot"
    measure 20 "$perf script --no-inline $input"
    theirs=$seconds
    measure 20 "$fpwalk script $input"
    awk -v name="$1 $2" -v ours="$seconds" -v theirs="$theirs" \
        'BEGIN { printf "| %s | %.0f ms | %.0f ms | %.1f× |\n", name, 1000 * ours, 1000 * theirs, theirs / ours }'
}

short_recordings() {
    [ -d "$field" ] || { echo "NOT RUN: the short recordings from boards. They need $field." && return; }
    mkdir -p "$work/field"
    for archive in "$field"/*.tar.xz; do tar -C "$work/field" -xf "$archive"; done
    printf '| Recording | script | perf script | against perf script |\n|---|--:|--:|--:|\n'
    for data in "$work"/field/*/python.stack.data "$work"/field/*/openssl.stack.data "$work"/field/*/7zip.stack.data; do
        from_cold "$(basename "$(dirname "$data")")" "$(basename "$data" .stack.data)"
    done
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
if [ -z "${KEEP:-}" ] || [ ! -s "$work/board/perf.data" ]; then
    note "recording clang-format on the arm64 board"
    benches/commands/board.sh "$work/board"
fi
# samply can't read pipe mode, so perf makes a file of it.
"$repeat" "$work/board/perf.data" 20 | "$perf" inject -f -i - -o "$work/clang-format-arm64.data"
sync

rm -f "$work"/*.md
for name in maze-fp cargo-fp maze-dwarf cargo-dwarf; do compare $name; done
compare clang-format-arm64 "$work/board/root"
short_recordings >"$work/short.md"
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

$(cat "$work/short.md")

| One processor, two | script | folded | report |
|---|--:|--:|--:|
$(cat "$work/cores.md")

| Recording | Peak memory of folded | Size at ten times | From a file | From a pipe |
|---|--:|--:|--:|--:|
$(cat "$work/growth.md")

\`script\` on the riscv64 demo recording, with kernel symbols, start to end: $(awk "BEGIN { printf \"%.0f\", 1000 * $seconds }") ms
EOF
[ -z "${BASELINE:-}" ] || printf '\n| The baseline, this build | script | folded | report |\n|---|--:|--:|--:|\n%s\n' "$(cat "$work/baseline.md")"
