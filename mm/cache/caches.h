/* The caches of all the CPUs. These need the lock. */
#ifndef KMEM_CACHES_H
#define KMEM_CACHES_H

#include "lists.h"

/* The shared cache comes first, and then each CPU's. NULL follows the last. */
INTERNAL struct cpu_cache *cache_after(const struct cpu_cache *cache, struct cpu_cursor *cursor);
/* `cpu` is all zeros. */
INTERNAL void lists_attach(struct kmem_cpu *cpu);
/* These two drop it meanwhile. */
INTERNAL void lists_detach(struct kmem_cpu *cpu);
/* Has the other CPUs send their lists to the depot, if the port can ask them to. */
INTERNAL void lists_drain_others(void);

#endif
