/* The port for a Linux process, in which threads are the CPUs. */
#ifndef KMEM_HOSTED_PORT_H
#define KMEM_HOSTED_PORT_H

#include "../kmem.h"
#include <stdlib.h>
#include <string.h>
#include <sys/single_threaded.h>

extern __thread struct kmem_cpu *hosted_cpu __attribute__((tls_model("initial-exec")));

/* Sets up the window, once. Taking the lock does so too. */
void hosted_start(void);
void hosted_lock(void);
void hosted_unlock(void);
void hosted_log(const char *text, size_t len);
size_t hosted_backtrace(uintptr_t site, uintptr_t *pc, size_t max);
const char *hosted_symbol(uintptr_t pc, size_t *offset);
/* Reserves the window, and gives it to kmem. */
void hosted_open_window(void);

/* A thread that has its lists is past all set-up. */
#define HOSTED_IS_ALONE() (__libc_single_threaded && hosted_cpu)

#define KMEM_CPU_ENTER()      ((uintptr_t)0)
#define KMEM_CPU_LEAVE(token) ((void)(token))
#define KMEM_THIS_CPU()       hosted_cpu
#define KMEM_LOCK()           (HOSTED_IS_ALONE() ? 0 : (hosted_lock(), (uintptr_t)1))
#define KMEM_UNLOCK(token)    ((token) ? hosted_unlock() : (void)0)

/* Linux flushes inside each system call that unmaps. */
#define KMEM_FLUSH(start, len) ((void)(start), (void)(len))
#define KMEM_MAY_WAIT()        true

#define KMEM_LOG(text, len)           hosted_log(text, len)
#define KMEM_PANIC()                  abort()
#define KMEM_BACKTRACE(site, pc, max) hosted_backtrace(site, pc, max)
#define KMEM_SYMBOL(pc, offset)       hosted_symbol(pc, offset)
#define KMEM_COPY(to, from, len)      memmove(to, from, len)
#define KMEM_FILL(to, byte, len)      memset(to, byte, len)
#define KMEM_SANITIZER                0

#endif
