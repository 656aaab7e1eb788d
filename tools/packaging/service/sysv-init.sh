#!/bin/sh
### BEGIN INIT INFO
# Provides:          fpwalk
# Required-Start:    $local_fs
# Required-Stop:     $local_fs
# Default-Start:     2 3 4 5
# Default-Stop:      0 1 6
# Short-Description: Record the call stacks of the whole system
### END INIT INFO
# For BusyBox init and SysV init. Install it as /etc/init.d/S90fpwalk or /etc/init.d/fpwalk.

PIDFILE=/var/run/fpwalk.pid

# start-stop-daemon fails if no such process runs.
send() { start-stop-daemon -K -q -s "$1" -p $PIDFILE -n fpwalk; }

case ${1:-} in
start)
    start-stop-daemon -S -q -b -m -p $PIDFILE -n fpwalk -a /usr/sbin/fpwalk-always-on
    ;;
stop)
    send TERM || exit 0
    # It may still have to read the kernel's names.
    while send 0; do sleep 1; done
    rm -f $PIDFILE
    ;;
restart) "$0" stop && "$0" start ;;
# Finishes the current file, and begins the next.
reload) send USR2 ;;
*)
    echo "usage: $0 start|stop|restart|reload" >&2
    exit 2
    ;;
esac
