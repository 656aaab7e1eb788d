#!/bin/bash
# check-kernel.sh BOARD FPWALK HOST-FPWALK: tries on a board what a test on the host must not touch: CPU hotplug,
# sysctls, tracefs and the init script. On arm64 it also tries a 32-bit task and the PMU.
set -euo pipefail
# shellcheck source=qemu/common.sh
. "$(dirname "$0")/common.sh"
# shellcheck source=qemu/board.sh
. "$top/qemu/board.sh"

[ $# = 3 ] || die "usage: check-kernel.sh BOARD FPWALK HOST-FPWALK"
select_board "$1"
host=$3 out=$top/target/boards/$arch-kernel
root=$out/root
rm -rf "$out"
mkdir -p "$root"/{etc,var/run}
install -D "$2" "$root/usr/bin/fpwalk"
install -D "$top/tools/packaging/service/fpwalk-always-on.sh" "$root/usr/sbin/fpwalk-always-on"
install -D "$top/tools/packaging/service/sysv-init.sh" "$root/etc/init.d/S90fpwalk"
"$triple-gcc" -O2 -static -pthread -o "$root/usr/bin/cases" "$top/tests/record/cases.c"
[ "$arch" != arm64 ] || arm-linux-gnueabihf-gcc -O2 -static -pthread -o "$root/usr/bin/cases32" "$top/tests/record/cases.c"
printf '%s\n' root:x:0:0::/:/bin/sh user:x:1000:1000::/:/bin/sh >"$root/etc/passwd"

cat >"$out/job" <<'END'
chmod 755 /
chmod 777 .
as_user() { su user -c "PATH=$PATH $*"; }
echo 3 >/proc/sys/kernel/perf_event_paranoid
as_user fpwalk record -e page-faults -o denied.data true 2>paranoid-3.log || true
echo 2 >/proc/sys/kernel/perf_event_paranoid
as_user fpwalk record -o user.data cases plain 200

if [ "$(uname -m)" = aarch64 ]; then
    fpwalk record -e cpu-clock:u -o compat.data cases32 clock 300
    fpwalk record -e inst_retired:u -c 100000 -o pmu.data cases plain 100
fi

mount -t tracefs tracefs /sys/kernel/tracing
fpwalk record -e sched:sched_switch,syscalls:sys_enter_write -o trace.data sh -c 'echo one; sleep 0.1; echo two'

online=/sys/devices/system/cpu/cpu1/online
echo 0 >$online
fpwalk record -e cpu-clock:u -o late-cpu.data sh -c "echo 1 >$online; taskset 2 cases plain 200"
fpwalk record -e cpu-clock:u -a -o replugged.data sh -c "echo 0 >$online; echo 1 >$online; sleep 3; taskset 2 cases plain 200"

/etc/init.d/S90fpwalk start
sleep 1
cases plain 1000
/etc/init.d/S90fpwalk stop
cp /var/lib/fpwalk/perf.data.* service.data
END
CPUS=2 "$top/qemu/boot.sh" "$arch" "$root" "$out/job" "$out"

# expect LEAST FILE PATTERN [FLAG...]: at least so many of the file's samples have a folded stack that matches.
# Two processors run by the host's clock, so a loaded host leaves few samples. Each fault would leave none.
expect() {
    local found
    found=$("$host" folded -i "$out/$2" --symfs "$root" --weight samples "${@:4}" 2>/dev/null |
        awk -v pattern="$3" '$0 ~ pattern { count += $NF } END { print count + 0 }')
    ((found >= $1)) || die "$out/$2 has $found samples in $3, and should have $1"
    echo "ok   $2: $found samples in $3"
}

grep -q 'perf_event_paranoid is 3.*CAP_SYS_ADMIN' "$out/paranoid-3.log" || die "$out/paranoid-3.log names no remedy"
expect 1 user.data 'main;outer;leaf'
if [ "$arch" = arm64 ]; then
    expect 1 compat.data 'main;read_clock;.*(vdso|gettimeofday)'
    expect 1 pmu.data 'main;outer;leaf'
fi
expect 2 trace.data 'write' --event syscalls:sys_enter_write
expect 1 trace.data 'nanosleep.*schedule' --event sched:sched_switch
expect 1 late-cpu.data 'main;outer;leaf'
expect 1 replugged.data 'main;outer;leaf'
expect 1 service.data 'main;outer;leaf'
