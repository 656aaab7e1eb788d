#!/bin/bash
# wall.sh BOARD [micro|mini]: measures by how much `record --wall` slows a busy program on BOARD, which has one CPU.
set -euo pipefail
# shellcheck source=qemu/common.sh
. "$(dirname "$0")/../../qemu/common.sh"
# shellcheck source=qemu/board.sh
. "$top/qemu/board.sh"
# shellcheck source=qemu/stack/stock.sh
. "$top/qemu/stack/stock.sh"

select_board "${1:?usage: wall.sh BOARD [micro|mini]}"
binary=${2:-micro} out=$top/target/bench-wall/$arch
root=$out/root
rm -rf "$out"
install_workload "$root" "$binary"
use_stock "$root" "$out/unstripped"
"${stock_cc[@]}" -o "$out/stacks" "$top/tests/record/stacks.c"
stock_install "$out/stacks" "$root/usr/stock/stacks"

# The time is the program's own, from its start to its end. It takes in fpwalk's first reading of the program's code.
cat >"$out/job" <<'END'
for build in bare stock; do
    for rounds in 40000 200000; do
        measure $build.$rounds /usr/$build/stacks $rounds
        fpwalk record --wall -q -o /wall.data -- measure $build.$rounds /usr/$build/stacks $rounds
    done
done
END
"$top/qemu/boot.sh" "$arch" "$root" "$out/job" "$out"

echo "A busy program on the $arch board, with the $binary build"
for times in "$out"/{bare,stock}.{40000,200000}; do
    case $times in
    */bare.*) libc=glibc ;;
    *) libc=musl ;;
    esac
    awk -v libc=$libc 'NR == 1 { alone = $1 }
        NR == 2 { printf "  %-6s %6d ms alone %6d ms with --wall %+6.1f%%\n", libc, alone, $1, 100 * ($1 / alone - 1) }' "$times"
done
