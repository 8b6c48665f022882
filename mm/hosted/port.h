/* The port for a Linux process, in which threads are the CPUs. */
#ifndef KMEM_HOSTED_PORT_H
#define KMEM_HOSTED_PORT_H

#include "../kmem.h"
#include <stdlib.h>
#include <string.h>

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

#define KMEM_CPU_ENTER()      ((uintptr_t)0)
#define KMEM_CPU_LEAVE(token) ((void)(token))
#define KMEM_THIS_CPU()       hosted_cpu
#define KMEM_LOCK()           (hosted_lock(), (uintptr_t)0)
#define KMEM_UNLOCK(token)    ((void)(token), hosted_unlock())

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
