# shellcheck shell=bash disable=SC2034,SC2154
# Sourced after common.sh: the emulated boards, and how to get their kernel, BusyBox and emulator.

# shellcheck source=qemu/debian.sh
. "$top/qemu/debian.sh"

# select_board BOARD does select_arch, and sets the Debian suite and kernel package, and qemu's machine.
select_board() {
    select_arch "$1"
    board=$cache/boards/$arch port=$arch console=ttyS0
    case $arch in
    riscv64) suite=trixie kernel_package=linux-image-riscv64 machine=(-M virt -m 512) ;;
    arm64) suite=bookworm kernel_package=linux-image-arm64 machine=(-M virt -cpu cortex-a53 -m 512) console=ttyAMA0 ;;
    armv7)
        suite=bookworm kernel_package=linux-image-armmp port=armhf console=ttyAMA0
        machine=(-M "virt,highmem=off" -cpu cortex-a15 -m 512)
        ;;
    armv5) suite=bookworm kernel_package='' port=armel machine=(-M versatilepb -cpu arm926 -m 256) console=ttyAMA0 ;;
    mipsel) suite=bookworm kernel_package=linux-image-4kc-malta machine=(-M malta -cpu 24Kf -m 256 -vga none) ;;
    mips) suite='' kernel_package='' machine=(-M malta -cpu 24Kf -m 256 -vga none) ;;
    powerpc) suite='' kernel_package='' machine=(-M bamboo -m 256) ;;
    *) die "no board '$arch': choose riscv64, arm64, armv7, armv5, mipsel, mips or powerpc" ;;
    esac
}

packaged_kernel() {
    debian_use "$suite" "$port"
    local current
    current=$(apt-cache depends "$kernel_package" | sed -n 's/.*Depends: \(linux-image-\)/\1/p')
    debian_extract "$current" './boot/vmlinu*' >out
}

packaged_busybox() {
    debian_use "$suite" "$port"
    debian_extract busybox-static '*/bin/busybox' >out
}

# Debian has no big-endian mips or 32-bit powerpc port, and no kernel for an ARMv5 machine of qemu's. They are built from its source.
# built_kernel [CONFIG...] adds the options of those files to the board's own.
# shellcheck disable=SC2120
built_kernel() {
    need flex flex
    need bison bison
    need bc bc
    echo "Building the $arch kernel, which takes several minutes."
    debian_use bookworm "$(dpkg --print-architecture)"
    debian_extract linux-source-6.1 './usr/src/linux-source-6.1.tar.xz' | tar -xJ --strip-components=1
    local name=malta kernel_arch=mips
    [ "$arch" != armv5 ] || name=versatile kernel_arch=arm
    [ "$arch" != powerpc ] || name=bamboo kernel_arch=powerpc
    local make=(make -s "-j$jobs" "ARCH=$kernel_arch" "CROSS_COMPILE=$triple-")
    cat "$top/qemu/$name-kernel.config" "$@" >options
    "${make[@]}" KCONFIG_ALLCONFIG=options allnoconfig
    if [ $name = versatile ]; then
        "${make[@]}" zImage versatile-pb.dtb
        cat arch/arm/boot/{zImage,dts/versatile-pb.dtb} >out
    else
        "${make[@]}" vmlinux
        "$triple-strip" -o out vmlinux
    fi
}

built_busybox() {
    debian_source busybox
    local make=(make -s -C source "-j$jobs" "CROSS_COMPILE=$triple-") option
    "${make[@]}" allnoconfig >/dev/null
    for option in STATIC LFS BUSYBOX FEATURE_INSTALLER ASH ASH_ECHO ASH_TEST FEATURE_SH_MATH BASE64 CAT GZIP KILL \
        MKDIR MOUNT FEATURE_MOUNT_FLAGS REBOOT RM SLEEP FEATURE_FANCY_SLEEP FLOAT_DURATION TAR FEATURE_TAR_CREATE; do
        sed -i "s/^# CONFIG_$option is not set/CONFIG_$option=y/" source/.config
    done
    "${make[@]}" busybox >build.log 2>&1 || die "BusyBox did not build: see $PWD/build.log"
    cp source/busybox out
}

newer_qemu() {
    debian_use trixie "$(dpkg --print-architecture)"
    debian_unpack qemu-system-mips
    mv root out
}

# fetch_board gets what the selected board needs, and sets `emulator` to the command that runs it.
fetch_board() {
    local kernel_origin=built busybox_origin=built
    [ -z "$kernel_package" ] || kernel_origin=packaged
    [ -z "$suite" ] || busybox_origin=packaged
    [ -n "${KERNEL:-}" ] || once "$board/kernel" "${kernel_origin}_kernel"
    once "$board/busybox" "${busybox_origin}_busybox"
    case $arch in
    mips*)
        # Debian 12's qemu 7.2 hangs on Malta when it counts instructions, so Debian 13's runs beside it.
        once "$cache/qemu" newer_qemu
        local libraries
        libraries=$cache/qemu/usr/lib/$(gcc -print-multiarch)
        emulator=("$libraries"/ld-linux-*.so.* --library-path "$libraries"
            "$cache/qemu/usr/bin/qemu-system-$qemu_arch" -L "$cache/qemu/usr/share/qemu")
        ;;
    *) emulator=("qemu-system-$qemu_arch") ;;
    esac
}

# copy_libraries PROGRAM FROM ROOT copies the loader and libraries that PROGRAM needs from under FROM to ROOT/lib.
copy_libraries() {
    local name file
    mkdir -p "$3/lib"
    for name in $(readelf -dlW "$1" | sed -n 's/.*\(Shared library: \[\|interpreter: .*\/\)\(.*\)\]/\2/p'); do
        [ ! -e "$3/lib/$name" ] || continue
        file=$(find "$2/" -name "$name" -xtype f -print -quit)
        [ -n "$file" ] || die "$1 needs $name, which is not under $2"
        cp "$file" "$3/lib/"
        copy_libraries "$file" "$2" "$3"
    done
}

packaged_programs() {
    debian_use "$suite" "$port"
    debian_unpack "$1"
    local program
    for program in "${@:2}"; do
        install -D "root/usr/bin/$program" "out/usr/bin/$program"
        copy_libraries "root/usr/bin/$program" root out
    done
}

# install_programs ROOT PACKAGE PROGRAM... adds programs of a Debian package for the selected board, with their libraries.
install_programs() {
    [ -n "$suite" ] || die "Debian has no $2 for $arch"
    once "$board/$2" packaged_programs "${@:2}"
    cp -a "$board/$2/." "$1"
}

install_perf() {
    install_programs "$1" linux-perf perf
}

# build_workload ROOT builds tests/record's programs for the selected architecture: ROOT/usr/bin/measure, and
# ROOT/usr/BUILD/stacks with frame pointers (fp) and with neither those nor unwind tables (bare).
build_workload() {
    local cc=("$triple-gcc" -O2 -Wall -Werror -pthread) source=$top/tests/record
    mkdir -p "$1"/usr/{bin,fp,bare}
    "${cc[@]}" -o "$1/usr/bin/measure" "$source/measure.c"
    "${cc[@]}" -o "$1/usr/fp/stacks" "$source/stacks.c" -fno-omit-frame-pointer
    "${cc[@]}" -o "$1/usr/bare/stacks" "$source/stacks.c" -fomit-frame-pointer -fno-{asynchronous-,}unwind-tables
}

# install_workload ROOT [mini|micro] adds those, their libc and the small build of fpwalk.
install_workload() {
    build_workload "$1"
    copy_libraries "$1/usr/fp/stacks" "/usr/$triple" "$1"
    cp "$top/target/${2:-mini}/$arch/fpwalk" "$1/usr/bin/"
}
