/* The port for a Linux process, in which threads are the CPUs. */
#ifndef KMEM_HOSTED_PORT_H
#define KMEM_HOSTED_PORT_H

#include "../kmem.h"
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/single_threaded.h>

#define THREAD_LOCAL thread_local __attribute__((tls_model("initial-exec")))

/* A thread's way to its quick lists, which another thread may shut. See idlers.c. */
struct door {
    struct kmem_cpu *volatile lists; /* never NULL: a shut door leads to lists that always miss */
    volatile int in_hit;
};

extern THREAD_LOCAL struct door *hosted_door;
extern THREAD_LOCAL uintptr_t hosted_hook_depth;
/* For each thread that has no lists. */
extern struct door hosted_shut_door;

/* Sets up the window, once. Taking the lock does so too. */
void hosted_start(void);
void hosted_lock(void);
void hosted_unlock(void);
void hosted_drain_others(void);
void hosted_log(const char *text, size_t len);
size_t hosted_backtrace(uintptr_t site, uintptr_t *pc, size_t max);
const char *hosted_symbol(uintptr_t pc, size_t *offset);

/* It tells the compiler that a hit need not test the pointer. */
static inline struct kmem_cpu *never_null(struct kmem_cpu *lists)
{
    if (!lists)
        unreachable();
    return lists;
}

/* Only a hit needs these two, and hits do not nest. */
#define KMEM_CPU_ENTER() (RACY_WRITE(hosted_door->in_hit, 1), (uintptr_t)hosted_door)
#define KMEM_CPU_LEAVE(token)                                                                      \
    __atomic_store_n(&((struct door *)(token))->in_hit, 0, __ATOMIC_RELEASE)
#define KMEM_THIS_CPU()         never_null(RACY_READ(hosted_door->lists))
#define KMEM_INTERRUPT_OTHERS() hosted_drain_others()
#define KMEM_TASK_WORD()        (&hosted_hook_depth)

/* A thread that has its lists is past all set-up. */
#define HOSTED_IS_ALONE()  (__libc_single_threaded && hosted_door != &hosted_shut_door)
#define KMEM_LOCK()        (HOSTED_IS_ALONE() ? 0 : (hosted_lock(), (uintptr_t)1))
#define KMEM_UNLOCK(token) ((token) ? hosted_unlock() : (void)0)

/* Linux flushes inside each system call that unmaps. */
#define KMEM_FLUSH(start, len) ((void)(start), (void)(len))
#define KMEM_MAY_WAIT()        true
#define KMEM_RELAX()           ((void)sched_yield())

#define KMEM_LOG(text, len)           hosted_log(text, len)
#define KMEM_PANIC()                  abort()
#define KMEM_BACKTRACE(site, pc, max) hosted_backtrace(site, pc, max)
#define KMEM_SYMBOL(pc, offset)       hosted_symbol(pc, offset)
#define KMEM_COPY(to, from, len)      memmove(to, from, len)
#define KMEM_FILL(to, byte, len)      memset(to, byte, len)
#define KMEM_SANITIZER                0

#endif
