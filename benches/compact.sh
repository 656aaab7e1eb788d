#!/bin/bash
# compact.sh FPWALK: how large a week of a busy redis is at 19 Hz in compact mode, with one file a day.
# It takes one hour's samples and then two hours', on this machine, at a higher rate and with shorter intervals.
set -euo pipefail

HOUR_SAMPLES=68400 FREQUENCY=9500 MAX_WEEK_KIB=8192
# About the time that ten minutes' samples take, while the server shares the machine with its client.
INTERVAL=${INTERVAL:-2s}

fpwalk=$(realpath "${1:?usage: compact.sh FPWALK}")
work=$(mktemp -d)
cd "$work"
# One program is both, and this name comes without a service.
ln -s "$(command -v redis-check-rdb)" redis-server
./redis-server --port 0 --unixsocket "$work/redis" --save '' >/dev/null &
server=$!
trap 'kill $server; rm -rf "$work"' EXIT
until redis-cli -s redis ping >/dev/null 2>&1; do sleep 0.1; done

# The load goes on until the server has used so many more clock ticks.
cat >load <<'END'
used() { awk '{ print $14 + $15 }' "/proc/$1/stat"; }
end=$(($(used "$1") + $2))
while [ "$(used "$1")" -lt $end ]; do
    redis-benchmark -s redis -n 10000 -r 100000 -P 8 -q -t set,get,incr,lpush,rpop,sadd,hset,zadd,lrange_100 >/dev/null
done
END

for hours in 1 2; do
    "$fpwalk" record -q -e cpu-clock -F $FREQUENCY --compact="$INTERVAL" -p $server -o $hours.data \
        sh load $server $((hours * HOUR_SAMPLES * $(getconf CLK_TCK) / FREQUENCY))
    "$fpwalk" script $hours.data -G -F time 2>/dev/null >sample-times
    samples[hours]=$(grep -c . sample-times) bytes[hours]=$(stat -c %s $hours.data)
    echo "${samples[hours]} samples in $(sort -u sample-times | grep -c .) intervals take ${bytes[hours]} bytes"
done
# The first hour of a file also pays for the kernel's names and for most of the table of callees.
later=$(((bytes[2] - bytes[1]) * HOUR_SAMPLES / (samples[2] - samples[1])))
week=$((7 * (bytes[1] + 23 * later) / 1024))
echo "the second hour adds $later bytes, so a week takes about $week KiB"
((week <= MAX_WEEK_KIB)) || { echo "that is over the limit of $MAX_WEEK_KIB KiB" >&2 && exit 1; }
