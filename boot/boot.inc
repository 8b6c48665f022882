; What the boot CPU and the others both need on the way to long mode.

KERNEL_BASE   equ 0xffffffff80000000
CODE_SELECTOR equ 0x08
DATA_SELECTOR equ 0x10

CR0_PE   equ 1 << 0
CR0_WP   equ 1 << 16
CR0_PG   equ 1 << 31
CR4_PAE  equ 1 << 5
MSR_EFER equ 0xc0000080
EFER_LME equ 1 << 8
EFER_NXE equ 1 << 11

%define physical(symbol) (symbol - KERNEL_BASE)

; From real or protected mode. A far jump to CODE_SELECTOR must follow.
%macro start_paging 0
    mov eax, CR4_PAE
    mov cr4, eax
    mov eax, physical(boot_root)
    mov cr3, eax
    mov ecx, MSR_EFER
    rdmsr
    or eax, EFER_LME | EFER_NXE
    wrmsr
    mov eax, CR0_PG | CR0_WP | CR0_PE ; also turns the caches on
    mov cr0, eax
%endmacro

section .note.GNU-stack noalloc noexec nowrite progbits
