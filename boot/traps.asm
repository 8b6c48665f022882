; One stub for each vector, 16 bytes apart. Each builds a struct trap_frame for trap_dispatch.
%include "boot.inc"

global trap_stubs
extern trap_dispatch

; The vectors for which the CPU pushes an error code.
HAS_ERROR_CODE equ 1 << 8 | 0x1f << 10 | 1 << 17 | 1 << 21 | 1 << 29 | 1 << 30

section .text
bits 64

align 16
trap_stubs:
%assign vector 0
%rep 256
align 16
%if vector >= 32 || !(HAS_ERROR_CODE >> (vector & 31) & 1)
    push 0
%endif
    push vector
    jmp trap_entry
%assign vector vector + 1
%endrep

%macro each 2-*
%xdefine %%instruction %1
%rep %0 - 1
%rotate 1
    %%instruction %1
%endrep
%endmacro

trap_entry:
    each push, r15, r14, r13, r12, r11, r10, r9, r8, rbp, rdi, rsi, rdx, rcx, rbx, rax
    cld
    ; A stack frame that returns to the interrupted instruction, so backtraces go on through it.
    mov rdi, rsp
    push qword [rdi + 17 * 8]
    inc qword [rsp] ; readers step one byte back from a return address
    push rbp
    mov rbp, rsp
    call trap_dispatch
    add rsp, 16
    each pop, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15
    add rsp, 16
    iretq
