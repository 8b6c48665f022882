# A driver for QEMU's edu device, built from the two files of `make dist`. `make run` boots it.

NAME := driver
PORT := -DKMEM_SINGLE_CPU=1
MACHINE := -m 512M -device edu

include ../common/kernel.mk

$(OUT)/driver.elf: $(OUT)/edu.o
