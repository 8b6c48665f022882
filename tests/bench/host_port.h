/* A port for the dist files in a process. It replaces only what needs ring 0, and keeps the lock.
 */
#ifndef BENCH_HOST_PORT_H
#define BENCH_HOST_PORT_H

#include <kmem.h>

/* Reached through FS, as a kernel's is through GS. */
extern thread_local struct kmem_cpu *port_cpu __attribute__((tls_model("local-exec")));

void port_log(const char *text, size_t len);

static inline uintptr_t port_barrier(void)
{
    __asm__ volatile("" : : : "memory");
    return 0;
}

#define KMEM_CPU_ENTER()                port_barrier()
#define KMEM_CPU_LEAVE(token)           ((void)(token), (void)port_barrier())
#define KMEM_FLUSH_THIS_CPU(start, len) ((void)(start), (void)(len))
#define KMEM_PAGE_ROOT()                KMEM_NO_FRAME
#define KMEM_HAS_NX()                   true
#define KMEM_LOG(text, len)             port_log(text, len)

#ifdef PORT_PER_CPU
#define KMEM_THIS_CPU()         port_cpu
#define KMEM_INTERRUPT_OTHERS() ((void)0) /* there are none */
#endif

#endif
