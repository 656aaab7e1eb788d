#!/bin/bash
# new-qemu.sh prints a folder with Debian 13's qemu-riscv32 and qemu-riscv64, which know Zcmp. It fetches them once.
set -euo pipefail
# shellcheck source=qemu/common.sh
. "$(dirname "$0")/../common.sh"
# shellcheck source=qemu/debian.sh
. "$top/qemu/debian.sh"

fetch() {
    debian_use trixie "$(dpkg --print-architecture)"
    apt-get -qq download qemu-user
    mkdir out
    dpkg-deb --fsys-tarfile qemu-user_*.deb | tar -x -C out --strip-components=3 ./usr/bin/qemu-riscv{32,64}
}

once "$cache/qemu-user" fetch >&2
echo "$cache/qemu-user"
