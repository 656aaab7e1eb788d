include $(BR2_EXTERNAL_FPWALK_PATH)/package/fpwalk/fpwalk.mk
