# The rules for an example that has a folder of its own. It names the objects of $(OUT)/$(NAME).elf.

include ../common/tools.mk

OUT ?= build

.PHONY: run clean

$(OUT)/$(NAME).elf: $(OUT)/boot.o $(OUT)/kmem.o
	$(LINK)

run: $(OUT)/$(NAME).elf
	$(QEMU) $(MACHINE) -kernel $<; $(PASSED)

clean:
	rm -rf $(OUT)

$(OUT):
	mkdir -p $@

$(OUT)/boot.o: ../common/boot.asm | $(OUT)
	nasm -f elf64 $< -o $@

$(OUT)/kmem.o: $(DIST)/kmem.c | $(OUT)
	$(CC) $(CFLAGS) $(PORT) -c $< -o $@

$(OUT)/%.o: %.c $(wildcard *.h ../common/*.h) | $(OUT)
	$(CC) $(CFLAGS) -I$(DIST) -c $< -o $@
