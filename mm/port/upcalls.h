/*
 * Every way back up. Each folder of mm/ calls only those below it, except through these, which the
 * upper one fills in when it is first used. So what a kernel never uses is not linked either.
 */
#ifndef KMEM_UPCALLS_H
#define KMEM_UPCALLS_H

#include "base.h"

struct chain;
struct effort;
struct live_block;

enum usage_kind {
    USAGE_BLOCK,
    USAGE_POOL,
    USAGE_MAPPING,
    USAGE_DMA,
    USAGE_FRAMES /* by physical address */
};

#define USAGE_KINDS (USAGE_FRAMES + 1)

/* Where calls go that have found the gate shut for sampling. The last two need the lock. */
struct sampler {
    void *(*alloc_plainly)(size_t size, uintptr_t site);
    void *(*alloc)(size_t size, size_t align, unsigned flags, uintptr_t site);
    void (*count_object)(void *object, size_t size, bool *live, uintptr_t site);
    /* Stands in for unlock_and_resize. */
    void *(*count_resize)(const struct live_block *live, size_t size, unsigned ways,
                          uintptr_t site);
    /* Whether a sound block in the state BLOCK_OWN is a user's, which has been sampled. */
    bool (*has_block)(const void *p);
};

struct upcalls {
    /* policy/reclaim.c, for all that can run out: finds memory, or says that there is no more. */
    bool (*reclaim)(struct effort *effort);
    /* cache/lists.c, with the lock: empties some of this CPU's lists. True once all are empty. */
    bool (*drain_cpu)(struct kmem_cpu *cpu);
    /* extras/pool.c, with the lock: takes some objects back. Gives the largest block made. */
    void (*retire_objects)(size_t list, struct chain *chain);
    /* extras/pool.c, with the lock: its part of kmem_check. */
    bool (*check_pools)(struct kmem_report *report);
    /* debug/poison.c: frees what is in quarantine. */
    void (*flush_quarantine)(uintptr_t site);
    /* debug/history.c, with the lock: adds where the report's block was allocated and freed. */
    void (*add_history)(struct kmem_report *report);
    /* debug/usage.c, while it is counting: a caller has been given memory, or is giving it up. */
    void (*usage_begins)(enum usage_kind kind, uintptr_t address, size_t size, uintptr_t site);
    void (*usage_ends)(enum usage_kind kind, uintptr_t address, size_t size);
    /* debug/sampler.c, while it is on. */
    const struct sampler *sampler;
};

INTERNAL struct upcalls upcalls;

/* Call these two without the lock. Sampling may stop at any time, so each reads only once. */
HOT_INLINE void usage_begins(enum usage_kind kind, uintptr_t address, size_t size, uintptr_t site)
{
    __typeof__(upcalls.usage_begins) begins =
        __atomic_load_n(&upcalls.usage_begins, __ATOMIC_RELAXED);

    if (RARELY(begins))
        begins(kind, address, size, site);
}

HOT_INLINE void usage_ends(enum usage_kind kind, uintptr_t address, size_t size)
{
    __typeof__(upcalls.usage_ends) ends = __atomic_load_n(&upcalls.usage_ends, __ATOMIC_RELAXED);

    if (RARELY(ends))
        ends(kind, address, size);
}

/* NULL unless sampling is on. */
HOT_INLINE const struct sampler *active_sampler(void)
{
    return KMEM_DEBUG ? NULL : __atomic_load_n(&upcalls.sampler, __ATOMIC_RELAXED);
}

/* With the lock. */
HOT_INLINE bool is_sampled_block(const void *p)
{
    return active_sampler() && upcalls.sampler->has_block(p);
}

#endif
