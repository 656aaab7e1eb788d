#!/bin/bash
# record.sh BOARD [FPWALK]: what recording costs Debian's redis, sqlite3 and BusyBox awk on an emulated board, from a cold start.
# On riscv64 it fails if a figure misses its limit, and on other boards it only says so.
# FPWALK is the binary for that board. LOADS and RECORDERS choose among the rows. The files stay in target/bench-record.
set -euo pipefail
# shellcheck source=qemu/common.sh
. "$(dirname "$0")/../qemu/common.sh"
# shellcheck source=qemu/board.sh
. "$top/qemu/board.sh"

select_board "${1:?usage: record.sh BOARD [FPWALK]}"
loads=${LOADS:-redis sqlite awk} recorders=${RECORDERS:-perf-fp perf-dwarf fpwalk fpwalk-user fpwalk-all-99}
# perf's stack dumps don't fit in the memory of a Malta board.
[[ $arch != mips* ]] || recorders=${recorders/perf-dwarf/}
out=$top/target/bench-record/$arch
root=$out/root
rm -rf "$out"
mkdir -p "$root/tmp"
install_programs "$root" redis-server redis-server redis-cli redis-benchmark
install_programs "$root" sqlite3 sqlite3
[[ $recorders != *perf* ]] || install_perf "$root"
install "${2:-$top/target/mini/$arch/fpwalk}" "$root/usr/bin/fpwalk"

# The loads take about 10 s. LENGTH=N makes redis's and awk's N times as long.
# The recorder's child. It notes when the work began and ended, and in between nothing else happens.
cat >"$root/load" <<'END'
read -r began _ </proc/uptime
case $1 in
redis) redis-benchmark -s /tmp/redis -n $((8000 * $2)) -c 4 -P 4 -q lrange list 0 99 ;;
sqlite) sqlite3 :memory: "create table t(k integer primary key, v text); create index i on t(v);
    with recursive n(x) as (select 1 union all select x + 1 from n where x < 60000)
    insert into t select x, printf('%x', x * 2654435761 % 1000003) from n;
    select count(*), max(length(a.v)) from t a join t b on a.v = b.v group by a.k % 7" ;;
awk) awk "BEGIN { for (i = 0; i < $((200000 * $2)); i++) sum += i % 7 }" ;;
esac >/dev/null
read -r ended _ </proc/uptime
echo "$began $ended" >/tmp/times
END

{
    echo "loads='$loads' recorders='$recorders' length=${LENGTH:-1}"
    cat <<'END'
redis-server --port 0 --unixsocket /tmp/redis --save '' >/dev/null &
server=$!
until redis-cli -s /tmp/redis rpush list $(seq 100) >/dev/null 2>&1; do sleep 1; done
mkfifo /tmp/silent
for load in $loads; do
    whom=
    [ $load != redis ] || whom="-p $server"
    for recorder in none $recorders; do
        data=$load.$recorder.data
        case $recorder in
        none) command= ;;
        perf-fp) command="perf record -e cpu-clock -F 999 -g -o /tmp/data $whom --" ;;
        perf-dwarf) command="perf record -e cpu-clock -F 999 --call-graph dwarf -o /tmp/data $whom --" ;;
        fpwalk) command="fpwalk record -e cpu-clock -F 999 -o $data $whom --" ;;
        fpwalk-user) command="fpwalk record -e cpu-clock:u -F 999 -o $data $whom --" ;;
        fpwalk-all-99) command="fpwalk record -e cpu-clock -F 99 -o $data -a --" ;;
        fpwalk-all) command="fpwalk record -e cpu-clock -F 999 -o $data -a --" ;;
        esac
        # Sampling has begun when the load does. The recorder's peak memory is read as it runs, without its child's.
        read -r launched _ </proc/uptime
        $command sh /load $load $length >$load.$recorder.log 2>&1 &
        pid=$!
        # A process for each reading would take a tenth of the CPU, and so would the shell's `read`, which goes by bytes.
        while [ -e /proc/$pid ]; do echo /proc/$pid/status; read -r -t 0.25 _ <>/tmp/silent || true; done |
            awk '{ file = $0; while ((getline <file) > 0) if ($1 == "VmHWM:") peak = $2; close(file) } END { print peak }' >/tmp/peak &
        wait $pid
        read -r finished _ </proc/uptime
        wait $!
        echo $load $recorder $launched $(cat /tmp/times) $finished $(cat /tmp/peak) >>rows
        rm -f /tmp/data /tmp/data.old
    done
done
END
} >"$out/job"
# One instruction takes 8 ns, as on a small router.
ICOUNT_SHIFT=3 BOOT_SECONDS=${BOOT_SECONDS:-1800} "$top/qemu/boot.sh" "$arch" "$root" "$out/job" "$out"

format='%-8s %-7s %-14s %6s %9s %8s %9s %6s %11s\n'
# shellcheck disable=SC2059
printf "$format" board load recorder kept before/s after/s complete lost memory/KiB
: >"$out/misses"
while read -r load recorder launched began ended finished peak; do
    [ "$recorder" != none ] || alone=$(awk "BEGIN { print $ended - $began }")
    log=$out/$load.$recorder.log
    samples=$(sed -n 's/.*wrote \([0-9]*\) sample.*/\1/p' "$log")
    complete=$(sed -n 's/.* \([0-9.]*\)% with a complete stack.*/\1/p' "$log")
    lost=$(sed -n 's/.*lost \([0-9]*\) .*/\1/p' "$log")
    awk -v format="$format" -v misses="$out/misses" -v row="$arch $load $recorder" -v alone="$alone" -v peak="$peak" \
        -v times="$launched $began $ended $finished" -v samples="${samples:-0}" -v complete="$complete" -v lost="${lost:-0}" \
        -f "$top/benches/record.awk"
done <"$out/rows"
cat "$out/misses"
[ ! -s "$out/misses" ] || [ "$arch" != riscv64 ] || die "the recorder misses these limits"
