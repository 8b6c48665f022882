# A kernel and a ring-3 program, each with its own kmem from `make dist`. `make run` boots them.

NAME := process

include ../common/kernel.mk

USER_CFLAGS := $(FREESTANDING) -std=gnu23 -I$(DIST) -fPIE -ffunction-sections -fdata-sections

# ---- The kernel, whose kmem has the default port ----

$(OUT)/process.elf: $(addprefix $(OUT)/,traps.o kernel.o memory.o)

$(OUT)/traps.o: traps.asm $(OUT)/user.bin
	nasm -f elf64 -I$(OUT)/ $< -o $@

# ---- The program ----

$(OUT)/user.o: user.c syscalls.h | $(OUT)
	$(CC) $(USER_CFLAGS) -c $< -o $@

$(OUT)/user-kmem.o: $(DIST)/kmem.c user_port.h syscalls.h | $(OUT)
	$(CC) $(USER_CFLAGS) -I. -DKMEM_PORT='"user_port.h"' -c $< -o $@

$(OUT)/user.elf: user.ld $(OUT)/user.o $(OUT)/user-kmem.o
	ld --gc-sections --no-relax -T $^ -o $@

$(OUT)/user.bin: $(OUT)/user.elf
	objcopy -O binary $< $@
