# shellcheck shell=bash disable=SC2034,SC2154
# Sourced after common.sh: builds musl, for size, from Debian's source with Debian's cross compiler.

# shellcheck source=qemu/debian.sh
. "$top/qemu/debian.sh"

musl_source() {
    debian_source musl
    mv source out
}

# musl doesn't support IBM's long double.
musl_abi_flags() {
    [ "$arch" != powerpc ] || echo -mlong-double-64
}

built_musl() {
    need "$triple-gcc" "gcc-$triple"
    local flags
    flags="-w -Os -fno-stack-protector -fno-pie $(musl_abi_flags)"
    case $arch in
    # Rust's 32-bit mips musl targets use no FPU, like most routers. Without -mplt, all calls go through the GOT.
    mips | mipsel) flags+=" -msoft-float -mno-shared -mplt" ;;
    mips64el) flags+=" -mno-shared -mplt -msym32" ;;
    esac
    "$cache/musl/source/configure" --target="$triple" --disable-shared --disable-optimize CC="$triple-gcc" \
        CFLAGS="$flags" >configure.log || die "musl: $(tail -n 1 configure.log)"
    make -s "-j$jobs" lib/libc.a lib/crt1.o
    if [[ $arch == riscv* || $arch == mips* || $arch == powerpc ]]; then
        # shellcheck disable=SC2086
        "$triple-gcc" $flags -O2 -ffreestanding -fno-tree-loop-distribute-patterns -fno-asynchronous-unwind-tables \
            -c "$top/qemu/memcpy.c"
        "$triple-ar" d lib/libc.a memcpy.o memcpy.lo
        "$triple-ar" rs lib/libc.a memcpy.o
    fi
    make -s install-headers includedir=include
    # shellcheck disable=SC2086
    "$triple-gcc" $flags -fno-asynchronous-unwind-tables -nostdinc -I include -c "$top/qemu/thread-name.c"
    "$triple-ar" d lib/libc.a pthread_setname_np.o pthread_setname_np.lo
    "$triple-ar" rs lib/libc.a thread-name.o
    # Rust's standard library always links an unwinder, but calls none when panics abort.
    "$triple-ar" rc lib/libunwind.a
    mv lib out
}

# fetch_musl builds it for the selected architecture, and sets `musl_flags` to make rustc link with it.
fetch_musl() {
    local musl
    musl=$cache/musl/$arch-$(declare -f built_musl | cat - "$top"/qemu/{memcpy,thread-name}.c | cksum | cut -d' ' -f1)
    once "$cache/musl/source" musl_source
    once "$musl" built_musl
    musl_flags=(-Clink-self-contained=no -Clink-arg=-nostartfiles "-Zpre-link-arg=$musl/crt1.o" "-Lnative=$musl")
    # gcc's small code for powerpc restores registers with helpers from libgcc.
    # There LLVM also merges all constants, which keeps two calls of the unwinder in the program.
    [ "$arch" != powerpc ] || musl_flags+=(-Clink-arg=-lgcc "-Clink-arg=-Wl,--defsym=_Unwind_Get"{Text,Data}"RelBase=abort")
    # arm's unwind tables name the unwinder's routines, which likewise never run.
    [[ $arch != armv* ]] || musl_flags+=("-Clink-arg=-Wl,--defsym=__aeabi_unwind_cpp_pr"{0,1,2}"=0")
}
