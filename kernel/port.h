/* How kmem fits this kernel. The lock, and turning interrupts off, are the defaults. */
#ifndef KERNEL_PORT_H
#define KERNEL_PORT_H

#include "apic.h"
#include "backtrace.h"
#include "console.h"
#include "cpu.h"
#include "memory.h"
#include "traps.h"
#include "x86.h"

#define KMEM_THIS_CPU()         (&this_cpu()->lists)
#define KMEM_INTERRUPT_OTHERS() apic_interrupt_others(VECTOR_KMEM)
#define KMEM_MAY_WAIT()         (interrupts_are_on() || cpu_count == 1)
#define KMEM_LOG(text, len)     console_write(text, len, nullptr)
#define KMEM_PANIC()            trap_panic()
#define KMEM_FRAME_POINTERS     1
#define KMEM_CAN_READ(address)  memory_is_mapped((const void *)(address))
#define KMEM_SYMBOL(pc, offset) symbol_at(pc, offset)

/* Only so that `noshootdown` can show that the tests notice a stale TLB. */
#define KMEM_FLUSH_THIS_CPU(start, len)                                                            \
    (only_cpu_0_flushes && this_cpu()->number ? (void)0 : kmem_flush_this_cpu(start, len))

#endif
