/*
 * The kernel is loaded at 1 MiB and runs in the top 2 GiB. The file has the same layout as memory,
 * which lets a Multiboot 1 loader take it without understanding ELF64.
 */
ENTRY(boot_entry)

KERNEL_BASE = 0xffffffff80000000;

PHDRS
{
    text PT_LOAD FLAGS(5);
    rodata PT_LOAD FLAGS(4);
    data PT_LOAD FLAGS(6);
}

SECTIONS
{
    . = KERNEL_BASE + 1M;
    image_start = .;

    .text : AT(ADDR(.text) - KERNEL_BASE) {
        KEEP(*(.multiboot))
        *(.text .text.*)
        . = ALIGN(4K);
    } :text
    text_end = .;

    .rodata : {
        *(.rodata .rodata.*)
        . = ALIGN(8);
        __start_test_list = .;
        KEEP(*(test_list))
        __stop_test_list = .;
        /* Filled in by a second link. It follows the code, so no function moves. */
        symbols_start = .;
        KEEP(*(.symbols))
        symbols_end = .;
        . = ALIGN(4K);
    } :rodata
    rodata_end = .;

    .data : { *(.data .data.*) } :data
    data_end = .;

    .bss : ALIGN(4K) {
        *(.bss .bss.* COMMON)
        . = ALIGN(4K);
    } :data
    image_end = .;

    /DISCARD/ : { *(.eh_frame .note .note.* .comment) }
}
