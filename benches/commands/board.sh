#!/bin/bash
# board.sh OUT: records Debian's clang-format, a large C++ program, on the emulated arm64 board with `perf record -g`.
# OUT gets perf.data, and the board's files in root/.
set -euo pipefail
# shellcheck source=qemu/common.sh
. "$(dirname "$0")/../../qemu/common.sh"
# shellcheck source=qemu/board.sh
. "$top/qemu/board.sh"

out=${1:?usage: board.sh OUT}
select_board arm64
rm -rf "$out"
mkdir -p "$out/root/tmp"
install_perf "$out/root"
install_programs "$out/root" clang-format-14 clang-format-14
cat "$top"/tests/{record,demo}/*.c "$top"/qemu/single-step/programs/*.c >"$out/root/input.c"
cat >"$out/job" <<'END'
echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent
perf record -q --no-buildid-cache -e cpu-clock:u -F 4000 -g -o perf.data -- \
    sh -c 'for style in LLVM GNU Google Mozilla WebKit; do clang-format-14 --style=$style /input.c; done >/dev/null'
END
MEMORY=1024 "$top/qemu/boot.sh" arm64 "$out/root" "$out/job" "$out"
