# Builds the three example kernels from the two files of `make dist`. `make run` boots them.
#
# region.elf can also be built from an installed kmem, as region-installed.elf, or from a copy of
# the sources such as a git submodule, as region-submodule.elf with SUBMODULE=its/path.

DIST ?= ../build/dist
CFLAGS := -O2 -g -Wall -Wextra -ffreestanding -fno-pic -fno-stack-protector -mno-red-zone \
	-mgeneral-regs-only
CXXFLAGS := $(CFLAGS) -std=c++17 -fno-exceptions -fno-rtti -fsized-deallocation
LINK = ld -T common/link.ld -z max-page-size=4096 $^ -o $@
QEMU := qemu-system-x86_64 -nic none -display none -no-reboot -serial stdio \
	-device isa-debug-exit,iobase=0xf4,iosize=4
KERNELS := region.elf hooks.elf memory_map.elf

.PHONY: all run clean
.SECONDARY:

all: $(KERNELS)

run: $(KERNELS)
	for kernel in $^; do $(QEMU) -kernel $$kernel; test $$? = 33 || exit; done

clean:
	rm -f *.o *.elf

boot.o: common/boot.asm
	nasm -f elf64 $< -o $@

PORT_hooks := -I. -DKMEM_PORT='"hooks_port.h"'
PORT_memory_map := -DKMEM_SINGLE_CPU=1

kmem-for-%.o: $(DIST)/kmem.c
	$(CC) $(CFLAGS) $(PORT_$*) -c $< -o $@

%.o: %.c
	$(CC) $(CFLAGS) -I$(DIST) -c $< -o $@

%.o: %.cpp
	$(CXX) $(CXXFLAGS) -I$(DIST) -c $< -o $@

$(KERNELS): %.elf: boot.o %.o kmem-for-%.o
	$(LINK)

region-installed.o: region.cpp
	$(CXX) $(CXXFLAGS) $$(pkg-config --cflags kmem) -c $< -o $@

region-installed.elf: boot.o region-installed.o
	$(LINK) $$(pkg-config --libs kmem)

ifdef SUBMODULE
include $(SUBMODULE)/kmem.mk

region-submodule.o: region.cpp
	$(CXX) $(CXXFLAGS) $(KMEM_INCLUDE) -c $< -o $@

region-submodule.elf: boot.o region-submodule.o $(KMEM_OBJECT)
	$(LINK)
endif
