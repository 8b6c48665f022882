/* How kmem fits this kernel. The lock, and turning interrupts off, are the defaults. */
#ifndef KERNEL_PORT_H
#define KERNEL_PORT_H

#include "backtrace.h"
#include "console.h"
#include "cpu.h"
#include "traps.h"
#include "x86.h"

#define KMEM_THIS_CPU()               (&this_cpu()->lists)
#define KMEM_FLUSH(start, len)        tlb_shootdown(start, len)
#define KMEM_MAY_WAIT()               (interrupts_are_on() || cpu_count == 1)
#define KMEM_LOG(text, len)           console_write(text, len, NULL)
#define KMEM_PANIC()                  trap_panic()
#define KMEM_BACKTRACE(site, pc, max) backtrace_from_site(site, pc, max)
#define KMEM_SYMBOL(pc, offset)       symbol_at(pc, offset)

#endif
