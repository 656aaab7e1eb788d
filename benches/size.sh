#!/bin/bash
# size.sh ARCH FEATURES: what each step from `make cross` towards `make micro` takes off the binary. Each is a whole build.
set -euo pipefail
# shellcheck source=qemu/common.sh
. "$(dirname "$0")/../qemu/common.sh"
# shellcheck source=qemu/rust.sh
. "$top/qemu/rust.sh"
# shellcheck source=qemu/musl.sh
. "$top/qemu/musl.sh"

[ $# = 2 ] || die "usage: size.sh ARCH FEATURES"
select_arch "$1"
use_rust_source
fetch_musl
output=$top/target/static/measured

# step TITLE TARGET PROFILE CARGO-ARGUMENT...
step() {
    cargo_static "$2" "$3" "$output" --quiet -Zbuild-std=std,panic_abort "${@:4}"
    "$triple-strip" "$output"
    printf '%6d KiB  %s\n' "$(kibibytes "$output")" "$1"
}

features=(--no-default-features --features "$2")
rustflags=(-Cstrip=debuginfo)
step "every feature, release profile, glibc" "$rust_gnu" release
step "only the features $2" "$rust_gnu" release "${features[@]}"
step "opt-level z, fat LTO, one codegen unit" "$rust_gnu" mini "${features[@]}"
features+=(-Zbuild-std-features=optimize_for_size)
step "std with optimize_for_size, without backtraces" "$rust_gnu" mini "${features[@]}"
rustflags=(-Zunstable-options -Cpanic=immediate-abort)
step "panics abort at once" "$rust_gnu" mini "${features[@]}"
rustflags=("${musl_flags[@]}" "${rustflags[@]}")
step "musl" "$rust_musl" mini "${features[@]}"
features=(--no-default-features --features recorder -Zbuild-std-features=optimize_for_size)
step "only the feature recorder" "$rust_musl" mini "${features[@]}"
