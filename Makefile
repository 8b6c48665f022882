# `make help` lists the targets. DEBUG=1 builds any of them with kmem's debug checks, in build/debug.

VERSION := $(shell sed -n 's/.*KMEM_VERSION *"\(.*\)"/\1/p' mm/kmem.h)
DEBUGGING := $(if $(filter-out 0,$(DEBUG)),1,0)
BUILD := build$(if $(filter 1,$(DEBUGGING)),/debug)
PREFIX ?= /usr/local
MEMORY ?= 256M
CPUS ?= 1
SERIAL_LOG ?= build/serial.log
TARBALL ?= build/kmem-$(VERSION).tar.gz

CC := gcc
CLANG := clang-22
WARNINGS := -Wall -Wextra -Wconversion
COMMON := -std=gnu23 -O2 -g $(WARNINGS) -Imm -MMD -MP
FREESTANDING := -ffreestanding -fno-stack-protector -fno-asynchronous-unwind-tables \
	-fcf-protection=none -mno-red-zone -mgeneral-regs-only
KERNEL_CFLAGS := $(COMMON) $(FREESTANDING) -fno-pic -mcmodel=kernel -fno-omit-frame-pointer -Ikernel
HOST_CFLAGS := $(COMMON) -D_GNU_SOURCE -pthread -DKMEM_DEBUG=$(DEBUGGING)
LIBRARY := $(wildcard mm/*.[ch] mm/*/*.[ch])
IN_PARALLEL := --no-print-directory -s -j$(shell nproc)

# The recipes get ARGS from the environment, so the shell never reads it as a command.
export ARGS
BOOT = tools/boot.py --append="$$ARGS"
MACHINE = -m $(MEMORY) -smp $(CPUS)
QEMU_UNDER_GDB = exec qemu-system-x86_64 $(MACHINE) -nic none -display none -no-reboot -S -gdb stdio \
	-serial file:$(SERIAL_LOG) -kernel $(BUILD)/kmem.elf -append "$$ARGS"

.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all help setup run monitor gdb record iso preload dist install package clean report-programs

all: $(BUILD)/kmem.elf

help: ## list the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-11s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)
	@echo "Variables: DEBUG=1, MEMORY=$(MEMORY), CPUS=$(CPUS), ARGS='test=FILTER seed=N', LIMINE=FOLDER"

setup: ## install the packages that are missing; beside other targets, only those that they need
	@$(if $(filter-out setup,$(MAKECMDGOALS)),:,tools/packages.sh setup)

ifeq ($(filter setup,$(MAKECMDGOALS)),)
need-%:
	@tools/packages.sh need $(subst -, ,$*)
else
.NOTPARALLEL: # apt takes one caller at a time
need-%:
	@tools/packages.sh setup $(subst -, ,$*)
endif

# ---- The kernel ----

KERNEL_SOURCES := $(wildcard boot/*.asm kernel/*.c tests/suite/*.c) \
	$(filter-out %/sanitized.c %/counted.c,$(wildcard tests/kernel/*.c)) \
	$(addprefix tests/bench/,in_kernel.c trace.c experiments.c common_calls.c own_calls.c)
KERNEL_OBJECTS := $(KERNEL_SOURCES:%=build/objects/%.o)
COMPILE_KMEM = $(CC) $(KERNEL_CFLAGS) -DKMEM_DEBUG=$(DEBUGGING) -c $< -o $@
LINK_KERNEL = ld -T linker.ld -z max-page-size=4096 -z noexecstack $(filter %.o,$^) $(KERNEL_LIBS)

build/objects/%.asm.o: %.asm boot/boot.inc | need-kernel
	@mkdir -p $(@D)
	nasm -f elf64 -Iboot $< -o $@

build/objects/%.c.o: %.c | need-build
	@mkdir -p $(@D)
	$(CC) $(KERNEL_CFLAGS) -fno-optimize-sibling-calls -c $< -o $@

$(BUILD)/kmem.o: mm/kmem.c | need-build
	@mkdir -p $(@D)
	$(COMPILE_KMEM) -DKMEM_PORT='"port.h"'

# Linked twice: the second time with the names of the functions, for backtraces. The debug sections
# go in a file beside it, or GRUB would load them into the memory below 1 MiB.
define link_kernel
$(LINK_KERNEL) -o $@
nm -n $@ | grep -i ' t ' | tr '\n' '\0' > $@.symbols
objcopy -I binary -O elf64-x86-64 --rename-section .data=.symbols,alloc,load,contents \
	$@.symbols $@.symbols.o
$(LINK_KERNEL) $@.symbols.o -o $@
objcopy --only-keep-debug $@ $@.debug
objcopy --strip-debug --add-gnu-debuglink=$@.debug $@
endef

$(BUILD)/%.elf: $(KERNEL_OBJECTS) $(BUILD)/%.o linker.ld
	$(link_kernel)

$(BUILD)/kmem.iso: $(BUILD)/kmem.elf iso/boot/grub/grub.cfg | need-iso
	grub-mkrescue --fonts= --locales= --themes= -o $@ -quiet iso /boot/kmem.elf=$<

run: need-build-kernel-qemu $(BUILD)/kmem.elf ## boot in QEMU and run the self-tests
	@$(BOOT) $(BUILD)/kmem.elf $(MACHINE)

monitor: need-build-kernel-qemu $(BUILD)/kmem.elf ## boot to a prompt at which to work the heap
	@tools/boot.py --interactive --append=monitor $(BUILD)/kmem.elf $(MACHINE)

gdb: need-build-kernel-qemu-gdb $(BUILD)/kmem.elf ## start QEMU stopped and attach gdb; output goes to build/serial.log
	@gdb -q $(BUILD)/kmem.elf -x tools/kmem_gdb.py -ex 'target remote | $(QEMU_UNDER_GDB)' \
		-ex 'hbreak power_off' $(GDB_FLAGS)

record: need-build-kernel-qemu ## record the allocations of a boot with ARGS in build/recorded.trace
	@$(MAKE) $(IN_PARALLEL) DEBUG=1 all
	tools/boot.py --append="record $${ARGS:-test=model_with_small}" build/debug/kmem.elf $(MACHINE) \
		> build/recorded.log
	tr -d '\r' < build/recorded.log | grep '^[arf] [0-9]' > build/recorded.trace

iso: $(BUILD)/kmem.iso ## build/kmem.iso for BIOS and UEFI, and build/kmem.elf for qemu -kernel

# ---- The library ----

preload: $(BUILD)/libkmem_preload.so ## build/libkmem_preload.so: kmem as the C library's malloc

# Intel's Skylake family decodes a jump anew each time if it crosses a 32-byte boundary.
$(BUILD)/libkmem_preload.so: mm/hosted/preload.c | need-build
	@mkdir -p $(@D)
	$(CC) $(HOST_CFLAGS) -fPIC -shared -fvisibility=hidden -fcf-protection=none -static-libgcc \
		-falign-functions=64 -Wa,-mbranches-within-32B-boundaries -Wl,-z,now $< -o $@

dist: $(BUILD)/dist/kmem.c $(BUILD)/dist/kmem.h ## the library as two files, in build/dist

BANNER = echo '/*'; echo ' * kmem $(VERSION), generated from mm/ by `make dist`.'; echo ' *'; \
	sed 's/^/ * /; s/ $$//' LICENSE; echo ' */'

$(BUILD)/dist/kmem.h: mm/kmem.h LICENSE
	@mkdir -p $(@D)
	@{ $(BANNER); cat $<; } > $@

$(BUILD)/dist/kmem.c: $(LIBRARY) LICENSE tools/amalgamate.awk $(BUILD)/dist/kmem.h
	@{ $(BANNER); $(if $(filter 1,$(DEBUGGING)),echo '#define KMEM_DEBUG 1';) \
		awk -f tools/amalgamate.awk mm/kmem.c; } | cat -s > $@

# Position-independent, so that it links into a kernel at any address.
$(BUILD)/libkmem.a: $(BUILD)/dist/kmem.c | need-build
	$(CC) -O2 -g $(FREESTANDING) -fPIE -c $< -o $(BUILD)/libkmem.o
	$(AR) rcs $@ $(BUILD)/libkmem.o

install: $(BUILD)/libkmem.a ## libkmem.a, the headers and kmem.pc, under DESTDIR and PREFIX
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/lib" $<
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/include" mm/kmem.h mm/kmem_port.h
	install -d "$(DESTDIR)$(PREFIX)/lib/pkgconfig"
	printf '%s\n' 'prefix=$(PREFIX)' 'Name: kmem' 'Description: A kernel heap for x86-64' \
		'Version: $(VERSION)' 'Cflags: -I$${prefix}/include' 'Libs: -L$${prefix}/lib -lkmem' \
		> "$(DESTDIR)$(PREFIX)/lib/pkgconfig/kmem.pc"

package: ## a source tarball in build
	@mkdir -p build
	tar -czf "$(TARBALL)" --transform 's,^,kmem-$(VERSION)/,' --owner=0 --group=0 \
		--exclude-from=.gitignore $(wildcard * .clang-*) .gitignore .ci

clean: ## remove build
	rm -rf build

include tests/tests.mk
include tests/reports/reports.mk

%.d: ;
-include $(shell find build -name '*.d' 2>/dev/null)
