SUMMARY = "Call stack recorder"
DESCRIPTION = "The static binary that 'make micro' has built in fpwalk's tree. It needs nothing from the image."
LICENSE = "MIT | Apache-2.0"
LIC_FILES_CHKSUM = "file://LICENSE-MIT;md5=c27bfab390171277e2bf1092a29be635"

# The ARMv5 build runs on later 32-bit Arm boards too.
FPWALK_ARCH = "${@{'aarch64': 'arm64', 'arm': 'armv5'}.get(d.getVar('TARGET_ARCH'), d.getVar('TARGET_ARCH'))}"
COMPATIBLE_HOST = "(aarch64|arm|mips|mipsel|mips64el|riscv64|x86_64)-.*linux.*"
COMPATIBLE_HOST:armv4 = "null"

FILESEXTRAPATHS:prepend = "${FPWALK_TREE}/target/micro/${FPWALK_ARCH}:${FPWALK_TREE}/tools/packaging/service:${FPWALK_TREE}:"
# The default S is ${BP} in the folder that files are unpacked into, whether a release calls that WORKDIR or UNPACKDIR.
SRC_URI = " \
    file://fpwalk;subdir=${BP} \
    file://fpwalk-always-on.sh;subdir=${BP} \
    file://fpwalk.service;subdir=${BP} \
    file://sysv-init.sh;subdir=${BP} \
    file://LICENSE-MIT;subdir=${BP} \
"

inherit systemd update-rc.d

PACKAGES =+ "${PN}-service"
FILES:${PN}-service = "${sbindir} ${sysconfdir} ${systemd_system_unitdir}"
RDEPENDS:${PN}-service = "${PN}"
SYSTEMD_PACKAGES = "${PN}-service"
SYSTEMD_SERVICE:${PN}-service = "fpwalk.service"
INITSCRIPT_PACKAGES = "${PN}-service"
INITSCRIPT_NAME:${PN}-service = "fpwalk"

INHIBIT_PACKAGE_STRIP = "1"
INHIBIT_PACKAGE_DEBUG_SPLIT = "1"
INHIBIT_SYSROOT_STRIP = "1"
INSANE_SKIP:${PN} = "already-stripped ldflags"

do_install() {
    install -D -m 0755 ${S}/fpwalk ${D}${bindir}/fpwalk
    install -D -m 0755 ${S}/fpwalk-always-on.sh ${D}${sbindir}/fpwalk-always-on
    install -D -m 0755 ${S}/sysv-init.sh ${D}${sysconfdir}/init.d/fpwalk
    install -D -m 0644 ${S}/fpwalk.service ${D}${systemd_system_unitdir}/fpwalk.service
}
