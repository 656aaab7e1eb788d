# Installs the binary of `make micro`, which needs nothing from the image.

FPWALK_TREE = $(BR2_EXTERNAL_FPWALK_PATH)/../../..
FPWALK_SERVICE = $(FPWALK_TREE)/tools/packaging/service
FPWALK_SITE = $(FPWALK_TREE)/target/micro/$(call qstrip,$(BR2_PACKAGE_FPWALK_ARCH))
FPWALK_SITE_METHOD = local
FPWALK_LICENSE = MIT or Apache-2.0

define FPWALK_LINUX_CONFIG_FIXUPS
	$(call KCONFIG_ENABLE_OPT,CONFIG_PERF_EVENTS)
	$(call KCONFIG_ENABLE_OPT,CONFIG_HIGH_RES_TIMERS)
	$(call KCONFIG_ENABLE_OPT,CONFIG_KALLSYMS)
endef

define FPWALK_INSTALL_TARGET_CMDS
	$(INSTALL) -D -m 0755 $(@D)/fpwalk $(TARGET_DIR)/usr/bin/fpwalk
	$(INSTALL) -D -m 0755 $(FPWALK_SERVICE)/fpwalk-always-on.sh $(TARGET_DIR)/usr/sbin/fpwalk-always-on
endef

ifeq ($(BR2_PACKAGE_FPWALK_SERVICE),y)
define FPWALK_INSTALL_INIT_SYSV
	$(INSTALL) -D -m 0755 $(FPWALK_SERVICE)/sysv-init.sh $(TARGET_DIR)/etc/init.d/S90fpwalk
endef

define FPWALK_INSTALL_INIT_SYSTEMD
	$(INSTALL) -D -m 0644 $(FPWALK_SERVICE)/fpwalk.service $(TARGET_DIR)/usr/lib/systemd/system/fpwalk.service
endef
endif

$(eval $(generic-package))
