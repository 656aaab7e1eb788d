# shellcheck shell=bash disable=SC2154
# Sourced after common.sh: what cross.sh, mini.sh and micro.sh have in common.

last_rustflags=() cargo_flags=()

conda_rust_source() {
    command -v micromamba >/dev/null ||
        die "building std needs its source: run 'rustup component add rust-src', or install micromamba"
    micromamba create -q -y -p "$PWD/prefix" -c conda-forge --no-deps "rust-src=$1"
    mv prefix/lib/rustlib/src/rust out
}

# use_rust_source lets cargo build the standard library, which it only does for an unstable toolchain.
use_rust_source() {
    export RUSTC_BOOTSTRAP=1
    local version source
    version=$(rustc --version | cut -d' ' -f2)
    source=$cache/rust-$version
    if [ ! -e "$source" ]; then
        [ ! -e "$(rustc --print sysroot)/lib/rustlib/src/rust/library" ] || return 0
        ! rustup component add rust-src 2>/dev/null || return 0
        once "$source" conda_rust_source "$version"
    fi
    export __CARGO_TESTS_ONLY_SRC_ROOT=$source/library
}

# cargo_static TARGET PROFILE OUTPUT CARGO-ARGUMENT... builds a static fpwalk with the flags in `rustflags`.
# Those in `last_rustflags` are only for the program itself, and so for the code generation after LTO.
cargo_static() {
    local target=$1 profile=$2 output=$3 folder=$top/target/static
    shift 3
    need "$triple-gcc" "gcc-$triple"
    local model=static
    # GNU ld's stubs from fixed code into a PIC glibc hold 32-bit addresses, and mips64 programs lie above those.
    [[ $target != mips64*gnu* ]] || model=pic
    local flags=(-Ctarget-feature=+crt-static "-Crelocation-model=$model" "${rustflags[@]}")
    # All targets share one folder, so that the derive macros are built once.
    env "CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${flags[*]}")" "CC_${target//-/_}=$triple-gcc" \
        "${CARGO:-cargo}" rustc --manifest-path "$top/Cargo.toml" --locked --bin fpwalk --jobs "$jobs" \
        --target "$target" --target-dir "$folder" --profile "$profile" "${cargo_flags[@]}" "$@" \
        -- "-Clinker=$triple-gcc" "${last_rustflags[@]}"
    install -D "$folder/$target/$profile/fpwalk" "$output"
}

kibibytes() {
    echo $((($(stat -c %s "$1") + 1023) / 1024))
}

# small_build OUTPUT FEATURES LIMIT-KIB STD-FEATURES [RUSTFLAG...] builds on musl, and fails above the limit.
small_build() {
    local size
    use_rust_source
    fetch_musl
    rustflags=(-Zunstable-options -Cpanic=immediate-abort "${@:5}")
    last_rustflags+=("${musl_flags[@]}")
    # A static musl ignores RELRO, and the padding for it and for separate code can take 64 KiB each.
    # The linker would also pad the file by up to a page, to start the data on a new one.
    last_rustflags+=("-Clink-arg=-Wl,-z,norelro,-z,noseparate-code,-z,common-page-size=16")
    case $arch in
    riscv64) rustflags+=("-Ctarget-feature=+relax") ;;
    # This musl's addresses have 32 bits.
    mips64el) last_rustflags+=("-Clink-arg=-Wl,-Ttext-segment=0x400000") ;;
    esac
    # Rust checks for a division by zero itself.
    [[ $arch != mips* ]] || last_rustflags+=(-Cllvm-args={-mno-check-zero-division,-mips-tail-calls})
    cargo_static "$rust_musl" mini "$top/$1" --no-default-features --features "$2" \
        -Zbuild-std=std,panic_abort "-Zbuild-std-features=$4"
    size=$(kibibytes "$top/$1")
    [ "$size" -le "$3" ] || die "$1 has $size KiB, over the limit of $3 KiB"
    echo "$1: $size KiB"
}
