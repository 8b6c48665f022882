; Where another CPU wakes, in real mode. It is copied to any frame below 1 MiB, and runs with CS at
; that frame. It borrows the boot page tables, which map low memory where it lies.
%include "boot.inc"

global trampoline_start, trampoline_end
extern boot_root, boot_gdt, waking_root, waking_stack, other_cpu_main

section .rodata
bits 16

trampoline_start:
    cli
    o32 lgdt [cs:.gdt_pointer - trampoline_start]
    start_paging
    jmp dword CODE_SELECTOR:physical(other_cpu_low)
.gdt_pointer:
    dw 3 * 8 - 1
    dd physical(boot_gdt)
trampoline_end:

section .text
bits 64

other_cpu_low:
    mov eax, DATA_SELECTOR
    mov ds, eax
    mov es, eax
    mov ss, eax
    mov rax, other_cpu_high
    jmp rax

other_cpu_high:
    mov rax, [rel waking_root]
    mov cr3, rax
    mov rsp, [rel waking_stack]
    xor ebp, ebp
    push rbp
    jmp other_cpu_main
