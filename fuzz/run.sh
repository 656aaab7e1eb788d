#!/bin/bash
# run.sh SECONDS TARGET...: fuzzes each target in turn, from fuzz/inputs and the recordings and programs in tests/.
set -euo pipefail
cd "$(dirname "$0")/.."
seconds=$1
shift

for target in "$@"; do
    corpus=fuzz/corpus/$target
    mkdir -p "$corpus"
    case $target in
    perf_data) cp tests/demo/perf.data tests/fixtures/*.data "$corpus" ;;
    elf) find tests/demo/sysroot -type f -exec cp {} "$corpus" \; ;;
    esac
    case $target in
    perf_data | elf | core_file) length=32768 ;;
    *) length=1024 ;;
    esac
    # The parsers have no unsafe code for a sanitizer to watch. Overflow checks and debug assertions are on.
    RUSTC_BOOTSTRAP=1 cargo fuzz run --sanitizer none --codegen-units 16 "$target" "$corpus" "fuzz/inputs/$target" -- \
        -max_total_time="$seconds" -max_len="$length" -timeout=20 -rss_limit_mb=1024 -print_final_stats=1
done
