/* kmem in a Linux process. Each PORT_ macro is something that a kernel may or may not tell it. */
#ifndef PROMISES_PORT_H
#define PROMISES_PORT_H

#include "machine.h"

#define KMEM_CPU_ENTER()                interrupts_disable()
#define KMEM_CPU_LEAVE(token)           (interrupts_are_off = (token))
#define KMEM_INTERRUPTS_ARE_ON()        (!interrupts_are_off)
#define KMEM_RELAX()                    task_yield()
#define KMEM_FLUSH_THIS_CPU(start, len) ((void)(start), (void)(len))
#define KMEM_PAGE_ROOT()                KMEM_PAGE
#define KMEM_HAS_NX()                   true
#define KMEM_LOG(text, len)             fwrite(text, 1, len, stderr)
#define KMEM_PANIC()                    panic()
#define KMEM_COPY(to, from, len)        strict_memcpy(to, from, len)
#define KMEM_FILL(to, byte, len)        memset(to, byte, len)
#define KMEM_SANITIZER                  0

#if PORT_FLUSH || PORT_INTERRUPT
#define KMEM_THIS_CPU()    running_cpu
#define KMEM_LOCK()        (locks_taken++, KMEM_CPU_ENTER())
#define KMEM_UNLOCK(token) KMEM_CPU_LEAVE(token)
#endif

#if PORT_FLUSH
#define KMEM_FLUSH(start, len) ((void)0)
#endif

#if PORT_INTERRUPT
#define KMEM_INTERRUPT_OTHERS() interrupt_other_cpus()
#endif

#if PORT_TASK_WORD
#define KMEM_TASK_WORD() task_word()
#endif

#endif
