#!/bin/sh /etc/rc.common
# shellcheck shell=sh disable=SC2034
# For OpenWrt. Install it as /etc/init.d/fpwalk.

START=90
USE_PROCD=1

start_service() {
    procd_open_instance
    procd_set_param command /usr/sbin/fpwalk-always-on
    procd_set_param stderr 1
    # It may still have to read the kernel's names.
    procd_set_param term_timeout 30
    procd_close_instance
}
