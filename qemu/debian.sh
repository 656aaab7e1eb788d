# shellcheck shell=bash disable=SC2154
# Sourced after common.sh: takes files from any Debian suite and architecture, without root and
# without touching the machine's own package state.

# The mirror that this machine's apt uses, unless DEBIAN_MIRROR names one.
debian_mirror() {
    # shellcheck disable=SC2016
    local mirror=${DEBIAN_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)}
    [ -n "$mirror" ] || die "apt knows no Debian mirror: run 'apt-get update', or set DEBIAN_MIRROR"
    echo "$mirror"
}

# debian_use SUITE ARCH points apt-get and apt-cache at that suite. ARCH may be `source`.
debian_use() {
    local state=$cache/apt/$1-$2 kind=deb port=$2 mirror
    unset APT_CONFIG
    mirror=$(debian_mirror)
    [ "$2" != source ] || kind=deb-src port=$(dpkg --print-architecture)
    mkdir -p "$state/lists/partial" "$state/none"
    export APT_CONFIG=$state/apt.conf
    (
        flock 9
        # Point releases remove superseded files from the mirror, so day-old lists are fetched again.
        [ -z "$(find "$state" -maxdepth 1 -name updated -mtime -1)" ] || exit 0
        echo "$kind [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $1 main" >"$state/sources.list"
        printf '%s "%s";\n' >"$APT_CONFIG" \
            APT::Architecture "$port" APT::Architectures "$port" APT::Sandbox::User "$(id -un)" \
            Acquire::Languages none Acquire::Retries 3 Debug::NoLocking true \
            Dir::Cache "$state" Dir::State "$state" Dir::State::status /dev/null \
            Dir::Etc::SourceList "$state/sources.list" Dir::Etc::SourceParts "$state/none"
        apt-get -qq --error-on=any update
        touch "$state/updated"
    ) 9>"$state/lock"
}

# debian_extract PACKAGE PATTERN writes the package's file that matches to stdout.
debian_extract() {
    apt-get -qq download "$1" >&2
    dpkg-deb --fsys-tarfile "$1"_*.deb | tar -xO --wildcards "$2"
}

# debian_unpack PACKAGE unpacks it, with all that it depends on, into ./root.
debian_unpack() {
    mkdir -p debs/partial root
    apt-get -qq -y -o Dir::Cache::Archives="$PWD/debs" --download-only --no-install-recommends install "$1"
    find debs -name '*.deb' -exec dpkg-deb -x {} root \;
}

# debian_source PACKAGE unpacks Debian 12's patched source into ./source.
debian_source() {
    need dpkg-source dpkg-dev
    debian_use bookworm source
    apt-get -qq source --download-only "$1"
    dpkg-source -q --no-check -x "$1"_*.dsc source
}
