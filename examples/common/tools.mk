# How every example kernel is compiled, linked and booted.

COMMON := $(dir $(lastword $(MAKEFILE_LIST)))
DIST ?= $(COMMON)../../build/dist
FREESTANDING := -O2 -g -Wall -Wextra -ffreestanding -fno-stack-protector -mno-red-zone \
	-mgeneral-regs-only
CFLAGS := $(FREESTANDING) -fno-pic -std=gnu23
LINK = ld -T $(COMMON)link.ld -z max-page-size=4096 $^ -o $@
QEMU := qemu-system-x86_64 -nic none -display none -no-reboot -serial stdio \
	-device isa-debug-exit,iobase=0xf4,iosize=4
PASSED := test $$? = 33
