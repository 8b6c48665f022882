/* Exceptions and interrupts. */
#ifndef KERNEL_TRAPS_H
#define KERNEL_TRAPS_H

#include <stdint.h>

enum vector {
    VECTOR_DEBUG = 1,
    VECTOR_DOUBLE_FAULT = 8,
    VECTOR_PAGE_FAULT = 14,
    VECTOR_PIC = 32, /* sixteen of them */
    VECTOR_TIMER = 48,
    VECTOR_WAKE,
    VECTOR_KMEM,
    VECTOR_SPURIOUS = 255
};

/* A double fault may come of a full stack. The timer's handler may hand its task to another CPU. */
enum {
    FAULT_STACK = 1,
    TIMER_STACK
};

/* As boot/traps.asm pushes it. */
struct trap_frame {
    uint64_t rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15;
    uint64_t vector, error_code;
    uint64_t rip, cs, rflags, rsp, ss;
};

struct __attribute__((packed)) table_pointer {
    uint16_t limit;
    const void *base;
};

typedef void trap_handler(struct trap_frame *frame);

void traps_init(void);
void traps_load(void);
/* As KMEM_PANIC. If the report was of a page fault, it adds the registers. */
[[noreturn]] void trap_panic(void);
/* For the timer, or for an exception that would otherwise end the run. NULL removes it. */
void trap_set_handler(enum vector vector, trap_handler *handler);

#endif
