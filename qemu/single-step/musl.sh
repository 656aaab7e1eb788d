#!/bin/bash
# musl.sh SUITE ARCH prints a folder with the headers and static library of Debian's musl. It fetches them once.
set -euo pipefail
# shellcheck source=qemu/common.sh
. "$(dirname "$0")/../common.sh"
# shellcheck source=qemu/debian.sh
. "$top/qemu/debian.sh"

fetch() {
    debian_use "$1" "$2"
    apt-get -qq download musl-dev
    dpkg-deb -x musl-dev_*.deb root
    mkdir out
    mv root/usr/include/*-musl* out/include
    mv root/usr/lib/*-musl* out/lib
    # Debian 12's linkers can't read the debug sections of a later release's objects.
    for object in out/lib/{*.o,libc.a}; do llvm-objcopy-19 --strip-debug "$object"; done
}

folder=$cache/musl-dev/$1-$2
once "$folder" fetch "$1" "$2" >&2
echo "$folder"
