# Builds the example kernels from the two files of `make dist`.
#
#     make run                       the C and C++ ones, on QEMU's own Multiboot loader
#     make run-rust
#     make run-limine LIMINE=FOLDER  on BIOS and UEFI; the folder has limine-bios.sys and the rest
#
# region.elf can also be built from an installed kmem, as region-installed.elf, or from a copy of
# the sources such as a git submodule, as region-submodule.elf with SUBMODULE=its/path.

include common/tools.mk

OVMF ?= /usr/share/ovmf/OVMF.fd
RUSTC ?= rustc
CXXFLAGS := $(FREESTANDING) -fno-pic -std=c++23 -fno-exceptions -fno-rtti
KERNELS := region.elf source.elf hooks.elf memory_map.elf map_the_rest.elf

.PHONY: all run run-rust run-limine clean
.SECONDARY:

all: $(KERNELS)

run: $(KERNELS)
	for kernel in $^; do $(QEMU) -m 2G -kernel $$kernel; $(PASSED) || exit; done

clean:
	rm -f *.o */*.o *.a *.elf *.iso

boot.o: common/boot.asm
	nasm -f elf64 $< -o $@

boot-1G.o: common/boot.asm
	nasm -f elf64 -DMAPPED_GIB=1 $< -o $@

PORT_hooks := -I. -DKMEM_PORT='"hooks_port.h"'
PORT_memory_map := -DKMEM_SINGLE_CPU=1

kmem-for-%.o: $(DIST)/kmem.c
	$(CC) $(CFLAGS) $(PORT_$*) -c $< -o $@

%.o: %.c
	$(CC) $(CFLAGS) -I$(DIST) -c $< -o $@

%.o: %.cpp
	$(CXX) $(CXXFLAGS) -I$(DIST) -c $< -o $@

region.elf source.elf: boot.o
hooks.elf: boot.o hooks_kernel.o
memory_map.elf map_the_rest.elf: boot-1G.o

$(KERNELS): %.elf: %.o kmem-for-%.o
	$(LINK)

# ---- Limine ----

LIMINE_FOLDER = $(or $(LIMINE),$(error Name the folder of Limine's files: LIMINE=FOLDER))
LIMINE_FILES := limine-bios.sys limine-bios-cd.bin limine-uefi-cd.bin

limine.elf: CFLAGS += -mcmodel=kernel
limine.elf: limine/main.o kmem-for-limine.o
	ld -T limine/link.ld -z max-page-size=4096 $^ -o $@

.PHONY: limine.iso # the folder may be another than last time
limine.iso: limine.elf limine/limine.conf
	xorriso -as mkisofs -quiet -R -o $@ -b limine-bios-cd.bin -no-emul-boot -boot-load-size 4 \
		-boot-info-table --efi-boot limine-uefi-cd.bin -efi-boot-part --efi-boot-image \
		$^ $(addprefix "$(LIMINE_FOLDER)"/,$(LIMINE_FILES))

run-limine: limine.iso
	$(QEMU) -smp 4 -cdrom $<; $(PASSED)
	$(QEMU) -smp 4 -cdrom $< -bios $(OVMF); $(PASSED)

# ---- Rust ----

# Before 1.68, as in Debian 12, `alloc` without `std` is behind a feature gate.
OPEN_GATE := -Zcrate-attr='feature(default_alloc_error_handler)' -A stable-features

librust.a: rust/main.rs rust/kmem.rs
	RUSTC_BOOTSTRAP=1 $(RUSTC) $(OPEN_GATE) --edition 2021 --crate-type staticlib -O -C lto \
		-C panic=abort -C no-redzone -C relocation-model=static $(RUSTFLAGS) $< -o $@

rust.elf: boot.o rust/runtime.o librust.a kmem-for-rust.o
	$(LINK)

run-rust: rust.elf
	$(QEMU) -kernel $<; $(PASSED)

# ---- Other ways to get kmem ----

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
