# For a kernel that has kmem as a git submodule, or unpacked beside it:
#
#     include kmem/kmem.mk
#     kernel.elf: $(KMEM_OBJECT) ...
#
# kmem is compiled with your CC and CFLAGS, then KMEM_CFLAGS, which is the place for
# -DKMEM_PORT='"my_port.h"' or -DKMEM_DEBUG=1. Add $(KMEM_INCLUDE) to the flags of your own files.

KMEM_DIR := $(dir $(lastword $(MAKEFILE_LIST)))
KMEM_INCLUDE := -I$(KMEM_DIR)mm
KMEM_OBJECT ?= kmem.o
KMEM_SAVED_GOAL := $(.DEFAULT_GOAL)

$(KMEM_OBJECT): $(wildcard $(KMEM_DIR)mm/*.[ch] $(KMEM_DIR)mm/*/*.[ch])
	$(CC) $(CFLAGS) $(KMEM_CFLAGS) -c $(KMEM_DIR)mm/kmem.c -o $@

.DEFAULT_GOAL := $(KMEM_SAVED_GOAL)
