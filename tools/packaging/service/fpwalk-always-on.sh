#!/bin/sh
# Records the whole system at a low rate until it is ended, and keeps a file for each of the last days.
# /etc/default/fpwalk may set these variables.
set -eu
FOLDER=/var/lib/fpwalk
FILES=7
OPTIONS="-a -F 19 --compact --switch-output=1d"
# shellcheck source=/dev/null
[ ! -e /etc/default/fpwalk ] || . /etc/default/fpwalk

mkdir -p "$FOLDER"
cd "$FOLDER"
# What a power cut left unfinished is readable, and may hold the moments that matter most.
[ ! -e perf.data ] || mv perf.data "perf.data.$(date -u -r perf.data +%Y%m%d%H%M%S)00"
# --switch-max-files removes only files of the same run. These are those of earlier runs, the oldest first.
set -- perf.data.[0-9]*
while [ $# -gt "$FILES" ]; do
    rm "$1"
    shift
done
# shellcheck disable=SC2086
exec fpwalk record -q $OPTIONS --switch-max-files "$FILES" -o perf.data
