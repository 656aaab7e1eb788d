#!/bin/bash
# Makes tests/record/mips again: `fpwalk record` of tests/record/stacks.c on the big-endian mips board.
set -euo pipefail
# shellcheck source=qemu/common.sh
. "$(dirname "$0")/common.sh"
# shellcheck source=qemu/board.sh
. "$top/qemu/board.sh"

select_board mips
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
install_workload "$work/root"

# The vDSO is the kernel's code, which doesn't belong in this repository, so the recorder is not shown it.
cat >"$work/job" <<'END'
mount -o bind /dev/null /proc/$$/mem
exec fpwalk record -e cpu-clock -- /usr/bare/stacks 1500
END
"$top/qemu/boot.sh" mips "$work/root" "$work/job" "$work/out"
install -D -m 644 "$work/out/perf.data" "$top/tests/record/mips/perf.data"
install -D -m 644 "$work/root/usr/bare/stacks" "$top/tests/record/mips/sysroot/usr/bare/stacks"
