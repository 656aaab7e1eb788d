# Installs the binary of `make micro`, which needs nothing from the image.

include $(TOPDIR)/rules.mk

PKG_NAME:=fpwalk
PKG_VERSION:=0.1.0
PKG_RELEASE:=1
PKG_LICENSE:=MIT Apache-2.0

# A feed's folder is a link, so the tree is found from where this file really is.
FPWALK_TREE:=$(realpath $(CURDIR))/../../../..
# The ARMv5 build runs on later 32-bit Arm boards too.
FPWALK_ARCH:=$(patsubst aarch64,arm64,$(patsubst arm,armv5,$(ARCH)))
FPWALK_BINARY:=$(FPWALK_TREE)/target/micro/$(FPWALK_ARCH)/fpwalk
FPWALK_SERVICE:=$(FPWALK_TREE)/tools/packaging/service
# ARMv4 and release 1 of MIPS32 lack instructions that the binaries use.
FPWALK_OLD_CPU:=$(filter arm920t fa526 mips32,$(call qstrip,$(CONFIG_CPU_TYPE)))

# A new `make micro` builds the package again.
PKG_FILE_DEPENDS:=$(wildcard $(FPWALK_BINARY)) $(FPWALK_SERVICE)

include $(INCLUDE_DIR)/package.mk

define Package/fpwalk
  SECTION:=devel
  CATEGORY:=Development
  TITLE:=Call stack recorder
  DEPENDS:=@(aarch64||arm||mips||mipsel||mips64el||riscv64||x86_64)
endef

define Package/fpwalk-service
  SECTION:=devel
  CATEGORY:=Development
  TITLE:=Record call stacks all the time
  DEPENDS:=+fpwalk @KERNEL_PERF_EVENTS
endef

define Build/Compile
	$(if $(FPWALK_OLD_CPU),@echo 'fpwalk does not run on $(FPWALK_OLD_CPU)' >&2; false)
	$(CP) $(FPWALK_BINARY) $(PKG_BUILD_DIR)/
endef

define Package/fpwalk/install
	$(INSTALL_DIR) $(1)/usr/bin
	$(INSTALL_BIN) $(PKG_BUILD_DIR)/fpwalk $(1)/usr/bin/
endef

define Package/fpwalk-service/install
	$(INSTALL_DIR) $(1)/usr/sbin $(1)/etc/init.d
	$(INSTALL_BIN) $(FPWALK_SERVICE)/fpwalk-always-on.sh $(1)/usr/sbin/fpwalk-always-on
	$(INSTALL_BIN) $(FPWALK_SERVICE)/procd-init.sh $(1)/etc/init.d/fpwalk
endef

$(eval $(call BuildPackage,fpwalk))
$(eval $(call BuildPackage,fpwalk-service))
