#!/bin/bash
# new-qemu.sh prints a folder with some of Debian 13's user-mode qemus, which it fetches once. Debian 12's lack riscv's
# Zcmp, and store only half of each register in microMIPS's `swm`.
set -euo pipefail
# shellcheck source=qemu/common.sh
. "$(dirname "$0")/../common.sh"
# shellcheck source=qemu/debian.sh
. "$top/qemu/debian.sh"

fetch() {
    debian_use trixie "$(dpkg --print-architecture)"
    apt-get -qq download qemu-user
    mkdir out
    dpkg-deb --fsys-tarfile qemu-user_*.deb | tar -x -C out --strip-components=3 ./usr/bin/qemu-{riscv32,riscv64,mipsel}
}

once "$cache/qemu-user-trixie" fetch >&2
echo "$cache/qemu-user-trixie"
