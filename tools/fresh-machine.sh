#!/bin/bash
# fresh-machine.sh FOLDER COMMAND...: runs COMMAND in a clone of this checkout, inside a bare Debian 12 in FOLDER.
# The chroot gets only what a new machine has: this machine's Rust, a linker for it, make, and its way to the packages.
# So a package that is missing from the lists makes COMMAND fail. It needs root.
set -euo pipefail

[ $# -ge 2 ] || { echo "usage: $0 FOLDER COMMAND..." >&2; exit 2; }
top=$(cd "$(dirname "$0")/.." && pwd)
root=$(realpath -m "$1")
shift
# shellcheck disable=SC2016
mirror=${DEBIAN_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)}

if [ ! -e "$root/bootstrapped" ]; then
    debootstrap --variant=minbase --include=ca-certificates,gcc,git,libc6-dev,make bookworm "$root" "$mirror" >/dev/null
    rm "$root/etc/apt/sources.list"
    touch "$root/bootstrapped"
fi
cp -a /etc/apt/. "$root/etc/apt/"
cp -L /etc/{hosts,resolv.conf} "$root/etc/"
cp -L /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/"
# Where rustup can't add std's source, the cross builds get it through micromamba.
if micromamba=$(command -v micromamba); then
    install "$micromamba" "$root/usr/local/bin/"
fi

checkout=$root/project/fpwalk
[ -e "$checkout" ] || git init -q "$checkout"
git -C "$checkout" fetch -q "$top" HEAD
git -C "$checkout" checkout -q -f --detach FETCH_HEAD

# The mounts belong to a namespace of their own, so they end with the command.
# shellcheck disable=SC2016
exec unshare --mount bash -ec '
    root=$1 shared=$2; shift 2
    # Some tests make namespaces, for which the root must be a mount point.
    mount --bind "$root" "$root"
    borrow() { mkdir -p "$root$2"; mount --rbind "$1" "$root$2"; }
    for folder in /dev /proc /sys "${CARGO_HOME:-$HOME/.cargo}" "${RUSTUP_HOME:-$HOME/.rustup}" ${FPWALK_CACHE:+"$FPWALK_CACHE"}; do
        borrow "$folder" "$folder"
    done
    [ ! -d "$shared" ] || borrow "$shared" /project/shared
    exec chroot "$root" env -C /project/fpwalk "$@"
' - "$root" "$top/../shared" "$@"
