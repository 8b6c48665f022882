ENTRY(start)

SECTIONS
{
    . = 1M;
    image_start = .;
    .text : { *(.multiboot) *(.text .text.*) *(.rodata .rodata.*) }
    .data : ALIGN(4K) { *(.data .data.*) *(.got .got.plt) }
    data_end = .;
    .bss : { *(.bss .bss.*) }
    image_end = .;
    /DISCARD/ : { *(.eh_frame .note .note.* .comment) }
}
