; Both Multiboot headers. A loader uses the one that it knows.
%include "boot.inc"

extern boot_entry, image_start, data_end, image_end

MB1_MAGIC equ 0x1badb002
MB1_FLAGS equ 1 << 0 | 1 << 1 | 1 << 16 ; aligned modules, a memory map, load by the addresses below
MB2_MAGIC equ 0xe85250d6

section .multiboot progbits alloc exec nowrite align=8

multiboot1:
    dd MB1_MAGIC, MB1_FLAGS, -(MB1_MAGIC + MB1_FLAGS)
    dd physical(multiboot1)
    dd physical(image_start), physical(data_end), physical(image_end)
    dd physical(boot_entry)

align 8
multiboot2:
    dd MB2_MAGIC, 0, .end - multiboot2
    dd 0x100000000 - (MB2_MAGIC + (.end - multiboot2))
    dd 0, 8 ; the end tag
.end:
