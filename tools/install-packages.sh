#!/bin/bash
# install-packages.sh GROUP...: installs those packages of the groups in the two packages.txt that this machine lacks.
set -euo pipefail

wanted=$(awk -v groups=" $* " 'index(groups, " " $1 " ") && NF { for (i = 2; i <= NF; i++) print $i }' \
    "$(dirname "$0")"/{.,../qemu}/packages.txt | sort -u)

if ! command -v apt-get >/dev/null; then
    echo "This is not Debian, so nothing is installed. The equivalents of these are needed: ${wanted//$'\n'/ }" >&2
    exit 0
fi

installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p' | sort -u)
mapfile -t missing < <(comm -23 <(echo "$wanted") <(echo "$installed") | sed '/^$/d')
[ ${#missing[@]} -gt 0 ] || exit 0

echo "Installing ${missing[*]}"
apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600)
if [ "$(id -u)" != 0 ]; then
    if ! command -v sudo >/dev/null; then
        echo "That needs root, and there is no sudo. As root, run: apt-get install ${missing[*]}" >&2
        exit 1
    fi
    apt=(sudo "${apt[@]}")
fi
# One unreachable third-party source fails the update, although Debian's own lists have arrived.
"${apt[@]}" update || echo "apt-get update failed; trying the package lists as they are." >&2
"${apt[@]}" install -y --no-install-recommends -o Dpkg::Use-Pty=0 "${missing[@]}" >/dev/null
