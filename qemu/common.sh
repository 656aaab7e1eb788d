# shellcheck shell=bash disable=SC2034
# Sourced by the other scripts: where things go, and what each architecture is called by each tool.

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# Downloads and what is built from them. They outlive `cargo clean` if FPWALK_CACHE points elsewhere.
cache=${FPWALK_CACHE:-$top/target/cache}
jobs=${JOBS:-$(nproc)}

die() {
    echo "$(basename "$0"): $*" >&2
    exit 1
}

# need PROGRAM PACKAGE
need() {
    command -v "$1" >/dev/null || die "$1 is missing: install the Debian package $2"
}

# select_arch ARCH sets the C toolchain's prefix, Rust's glibc and musl targets, and qemu's name for it.
select_arch() {
    arch=$1
    local row
    case $arch in
    riscv64)  row="riscv64-linux-gnu       riscv64gc-unknown-linux-gnu     riscv64gc-unknown-linux-musl     riscv64" ;;
    arm64)    row="aarch64-linux-gnu       aarch64-unknown-linux-gnu       aarch64-unknown-linux-musl       aarch64" ;;
    mips)     row="mips-linux-gnu          mips-unknown-linux-gnu          mips-unknown-linux-musl          mips" ;;
    mipsel)   row="mipsel-linux-gnu        mipsel-unknown-linux-gnu        mipsel-unknown-linux-musl        mipsel" ;;
    mips64el) row="mips64el-linux-gnuabi64 mips64el-unknown-linux-gnuabi64 mips64el-unknown-linux-muslabi64 mips64el" ;;
    armv7)    row="arm-linux-gnueabihf     armv7-unknown-linux-gnueabihf   armv7-unknown-linux-musleabihf   arm" ;;
    armv5)    row="arm-linux-gnueabi       armv5te-unknown-linux-gnueabi   armv5te-unknown-linux-musleabi   arm" ;;
    powerpc)  row="powerpc-linux-gnu       powerpc-unknown-linux-gnu       powerpc-unknown-linux-musl       ppc" ;;
    x86_64)   row="x86_64-linux-gnu        x86_64-unknown-linux-gnu        x86_64-unknown-linux-musl        x86_64" ;;
    *) die "no architecture '$arch': choose riscv64, arm64, mips, mipsel, mips64el, armv7, armv5, powerpc or x86_64" ;;
    esac
    read -r triple rust_gnu rust_musl qemu_arch <<<"$row"
}

# once PATH COMMAND... makes PATH unless it exists. COMMAND runs in an empty scratch folder and leaves
# its result there as `out`. An interrupted run leaves no PATH, and parallel runs wait for each other.
once() {
    local result=$1
    shift
    mkdir -p "$(dirname "$result")"
    (
        flock 9
        [ -e "$result" ] && exit
        rm -rf "$result.work"
        mkdir "$result.work"
        cd "$result.work" || exit
        "$@"
        mv out "$result"
        rm -rf "$result.work"
    ) 9>"$result.lock"
}
