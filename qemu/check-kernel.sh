#!/bin/bash
# check-kernel.sh BOARD FPWALK HOST-FPWALK: tries on a board what a test on the host must not touch: CPU hotplug,
# sysctls, tracefs and the init script. On arm64 it also tries a 32-bit task and the PMU. Malta has one CPU.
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
fpwalk record -e sched:sched_switch,syscalls:sys_enter_write -o trace.data cases talk 0
fpwalk record -e page-faults:u -c 1 -d -o faults.data cases wide 1

/etc/init.d/S90fpwalk start
sleep 1
cases plain 1000
/etc/init.d/S90fpwalk stop
cp /var/lib/fpwalk/perf.data.* service.data
END
"$top/qemu/boot.sh" "$arch" "$root" "$out/job" "$out"

# This has a boot of its own, since two processors run by the host's clock, and a loaded host leaves them few samples.
cat >"$out/hotplug-job" <<'END'
online=/sys/devices/system/cpu/cpu1/online
echo 0 >$online
fpwalk record -e cpu-clock:u -o late-cpu.data sh -c "echo 1 >$online; taskset 2 cases plain 2000"
fpwalk record -e cpu-clock:u -a -o replugged.data sh -c "echo 0 >$online; echo 1 >$online; sleep 3; taskset 2 cases plain 2000"
END
[[ $arch == mips* ]] || CPUS=2 "$top/qemu/boot.sh" "$arch" "$root" "$out/hotplug-job" "$out/hotplug"

# expect LEAST FILE PATTERN [FLAG...]: at least so many of the file's samples have a folded stack that matches.
expect() {
    local found
    found=$("$host" folded -i "$out/$2" --symfs "$root" --weight samples "${@:4}" 2>/dev/null |
        awk -v pattern="$3" '$0 ~ pattern { count += $NF } END { print count + 0 }')
    ((found >= $1)) || die "$out/$2 has $found samples in $3, and should have $1"
    echo "ok   $2: $found samples in $3"
}

# shows FILE PATTERN [FLAG...]: `script` prints a line that matches.
shows() {
    "$host" script -i "$out/$1" --symfs "$root" "${@:3}" >"$out/$1.txt"
    grep -Eq "$2" "$out/$1.txt" || die "$out/$1.txt has no line with $2"
    echo "ok   $1: $(grep -Eo -m1 "$2" "$out/$1.txt")"
}

grep -q 'perf_event_paranoid is 3.*CAP_SYS_ADMIN' "$out/paranoid-3.log" || die "$out/paranoid-3.log names no remedy"
expect 100 user.data 'main;outer;leaf'
if [ "$arch" = arm64 ]; then
    expect 100 compat.data 'main;read_clock;.*(vdso|gettimeofday)'
    expect 20 pmu.data 'main;outer;leaf'
fi
expect 1 trace.data 'main;talk;.*write' --event syscalls:sys_enter_write
expect 1 trace.data 'main;talk;.*nanosleep' --event sched:sched_switch
! "$host" folded -i "$out/trace.data" --event sched:sched_switch 2>/dev/null | grep '__schedule;__schedule' ||
    die "$out/trace.data has a kernel frame twice"
shows trace.data 'sys_enter_write: fd: 0x0*1, buf: 0x[0-9a-f]+, count: 0x0*6'
shows trace.data 'sched_switch: prev_comm=cases prev_pid=[0-9]+ prev_prio=120 prev_state=S ==> next_comm=[^ ]+'
# The frame of `wide` spans five or six pages, of which the start-up code may have touched two.
expect 3 faults.data ';wide '
shows faults.data '^ *[0-9a-f]{8,} +[0-9a-f]+ wide' -G -F addr,ip,sym
expect 10 service.data 'main;outer;leaf'
if [[ $arch != mips* ]]; then
    expect 5 hotplug/late-cpu.data 'main;outer;leaf'
    expect 5 hotplug/replugged.data 'main;outer;leaf'
fi
