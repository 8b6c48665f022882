/* This kernel has one CPU, and a lock of its own for kmem to use. */
#include <stdint.h>

uintptr_t heap_lock(void);
void heap_unlock(uintptr_t flags);

#define KMEM_SINGLE_CPU    1
#define KMEM_LOCK()        heap_lock()
#define KMEM_UNLOCK(token) heap_unlock(token)
