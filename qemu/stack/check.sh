#!/bin/bash
# check.sh BOARD HOST-FPWALK: checks `stack`, core_pattern and `record --wall` on BOARD with the micro build, and
# names what they have stored on the host. The mips board gets a router's kernel, which has no perf events.
set -euo pipefail
# shellcheck source=qemu/common.sh
. "$(dirname "$0")/../common.sh"
# shellcheck source=qemu/board.sh
. "$top/qemu/board.sh"
# shellcheck source=qemu/stack/stock.sh
. "$top/qemu/stack/stock.sh"

MIN_EXACT_PERCENT=98 MIN_SAMPLES=300 MAX_SHARE_ERROR=5
MAX_REPORT_BYTES=16384 MAX_CORE_MEMORY_KIB=8192

[ $# = 2 ] || die "usage: check.sh BOARD HOST-FPWALK"
select_board "$1"
host=$2 out=$top/target/stack-boards/$arch lab=${FPWALK_LAB:-$top/../shared/lab}
root=$out/root unstripped=$out/unstripped
rm -rf "$out"

# build NAME SOURCE... makes /usr/glibc/NAME and /usr/stock/NAME. Neither has frame pointers or unwind tables.
build() {
    mkdir -p "$unstripped"/usr/{glibc,stock}
    "$triple-gcc" -O2 -fomit-frame-pointer -fno-{asynchronous-,}unwind-tables -pthread -o "$unstripped/usr/glibc/$1" "${@:2}"
    "${stock_cc[@]}" -o "$unstripped/usr/stock/$1" "${@:2}"
    install -D "$unstripped/usr/glibc/$1" "$root/usr/glibc/$1"
    stock_install "$unstripped/usr/stock/$1" "$root/usr/stock/$1"
}

use_stock "$root" "$unstripped"
for program in hang crash service; do build $program "$top/tests/programs/stack/$program.c"; done
build stacks "$top/tests/record/stacks.c"
if [ -e "$lab/maze.py" ]; then
    "$lab/maze.py" "${MAZE_SEED:-1}" "$out/maze"
    build maze "$out"/maze/{,lib}maze.c
else
    echo "The maze is left out, since there is no $lab."
fi
copy_libraries "$root/usr/glibc/hang" "/usr/$triple" "$root"
# OpenWrt runs sstrip on whatever it packages.
stock_install "${DEVICE_FPWALK:-$top/target/micro/$arch/fpwalk}" "$root/usr/bin/fpwalk"
"$triple-gcc" -O2 -o "$root/usr/bin/measure" "$top/tests/record/measure.c"

# Malta's kernel polls the real-time clock for seconds as it boots, and fewer instructions a second shorten that.
[[ $arch != mips* ]] || export ICOUNT_SHIFT=${ICOUNT_SHIFT:-3}
if [ "$arch" = mips ]; then
    export KERNEL=$board/router-kernel
    once "$KERNEL" built_kernel "$top/qemu/stack/router-kernel.config"
fi
"$top/qemu/boot.sh" "$arch" "$root" "$top/qemu/stack/job" "$out"
cd "$out"

failed=
# verdict WHAT FOUND CONDITION...
verdict() {
    local word=ok
    "${@:3}" || word=FAILED failed=yes
    printf '%-8s %-6s %-23s %-6s %s\n' "$arch" "$build" "$1" "$word" "$2"
}

named() {
    "$host" "$@" --symfs "$unstripped" --symfs "$root" 2>>host.log
}

# Each thread's state and the program's own functions, with recursion folded, and why an incomplete stack ends.
outline() {
    awk '/^[^\t#]/ { sub(/^[^:]*: /, ""); printf "%s%s:", separator, $1; separator = "; "; last = "" }
        /^\tstop:/ { printf " (%s)", $2 }
        /^\t.*\(\/usr\/(glibc|stock)\// { sub(/[+.].*/, "", $2); if ($2 != last && $2 !~ /^_/) printf " %s", last = $2 }'
}

# expect SCENE PATTERN
expect() {
    local found
    found=$(named stack -i "$build.$1.data" | outline) || true
    verdict "$1" "$found" grep -qxE -- "$2" <<<"$found"
}

check_hangs() {
    expect deadlock 'sleeping: idle main; sleeping: write_journal transfer; sleeping: read_accounts audit'
    expect handler 'sleeping: idle stuck_handler interrupted main'
    # Such a thread can't be stopped, so its return address is unknown if it is only in a register.
    expect vfork 'uninterruptible:( launch main| launch \(unknown-register\)| \(unknown-register\))'
    expect epoll 'sleeping: plain_event_loop main'
    local result milliseconds
    read -r result milliseconds < <(tail -n 1 "$build.nap.said")
    verdict "a sleep of 1000 ms" "$milliseconds ms" [ $((result == 0 && milliseconds >= 1000 && milliseconds < 1100)) = 1 ]
    verdict "signals lost or added" "$(tail -n 1 "$build.signals.said")" [ "$(tail -n 1 "$build.signals.said")" = 0 ]
    verdict "printed on the board" "" [ "$(grep -c 'sleeping in futex' "$build.board.txt")" = 2 ]
}

check_crashes() {
    local others='(; stopped: (wait_for_work bystander|main))+' largest memory
    expect write "crashed: store_result serve main$others"
    expect thread-null "crashed: notify serve$others"
    expect overflow "crashed: recurse \(too-deep\)$others"
    expect altstack-handler "crashed: store_result faulty_handler serve main$others"
    expect thread-caught-overflow "crashed: give_up aborting_handler recurse \((too-deep|stack-ended)\)$others"
    verdict signal "" grep -q 'killed by SIGSEGV.*# fault address 0x10: nothing' <<<"$(named stack -i "$build.write.data" | xargs)"
    verdict "overflow named" "" grep -q 'stack overflow' <<<"$(named stack -i "$build.overflow.data")"
    largest=$(stat -c %s "$build".{write,*null,*overflow,*-handler}.data | sort -n | tail -n 1)
    memory=$(cut -d' ' -f3 core.cost | sort -n | tail -n 1)
    verdict "crash reports" "$(stat -c %s "$build.write.data") to $largest bytes, in $memory KiB of memory" \
        [ $((largest <= MAX_REPORT_BYTES && memory <= MAX_CORE_MEMORY_KIB)) = 1 ]
}

check_wall() {
    local error exact samples false
    error=$(named script -i "$build.service.data" -F period,ip,sym | awk -f "$top/qemu/stack/shares.awk" "$build.service.truth" -)
    verdict "waiting service" "within $error points" [ "${error%.*}" -lt $MAX_SHARE_ERROR ]
    # musl's start-up code and libgcc's helpers lie in the program's file, but are not its own.
    read -r exact samples < <(named script -i "$build.stacks.data" | grep -Ev ' (_start_c|__mips16_\w+)\+' |
        awk -f "$top/tests/record/exact.awk" "$top/tests/record/stacks.stacks" - 2>"$build.stacks.misses")
    verdict "stacks.c" "$exact of $samples exact" [ $((samples >= MIN_SAMPLES && exact * 100 >= samples * MIN_EXACT_PERCENT)) = 1 ]
    [ -e "$build.maze.data" ] || return 0
    named script -i "$build.maze.data" >"$build.maze.txt"
    read -r samples _ exact _ _ _ _ _ false < <("$lab/judge.py" maze/paths.json <"$build.maze.txt")
    verdict maze "$exact% of $samples exact, $false% false" \
        [ $((samples >= MIN_SAMPLES && ${exact%.*} >= MIN_EXACT_PERCENT && ${false/./} == 0)) = 1 ]
}

for build in glibc stock; do
    check_hangs
    check_crashes
    check_wall
done
found=$(named stack --core core | outline) || true
verdict "core file" "$found" grep -qx 'crashed: store_result faulty_handler serve main; stopped: wait_for_work bystander' <<<"$found"
[ "$arch" != mips ] || verdict "plain record" "$(head -n 1 plain.log)" grep -q 'thread_leaf' <<<"$(named script -i plain.data)"
# Debian's kernels have Yama.
[ -z "$kernel_package" ] || verdict Yama "$(cat yama.log)" grep -q 'Yama forbids' yama.log
[ -z "$failed" ] || die "some checks failed: see $out"
