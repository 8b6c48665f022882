/* Allocating: the hit inline, and the rest behind it. Call these without the lock. */
#ifndef KMEM_ALLOC_H
#define KMEM_ALLOC_H

#include "merge.h"

/* For keep_trying. `job` is a struct request. */
INTERNAL int attempt_request(void *job, enum effort_stage stage);
/* alloc_hit, out of line. */
INTERNAL void *alloc_if_cached(size_t list, size_t units);
/* A block of just those units. `list` is theirs, or 0. */
INTERNAL void *alloc_listed(size_t units, size_t list, unsigned flags, uintptr_t site);
/* The same, aligned. A block that has to be cut is aligned to `new_align`, which is no less. */
INTERNAL void *alloc_listed_aligned(size_t units, size_t align, size_t new_align, unsigned flags,
                                    uintptr_t site);
/* A block that is not rounded for haste. */
INTERNAL void *alloc_exact(size_t size, unsigned flags, uintptr_t site);
/* A block of any size, with the default alignment. */
INTERNAL void *alloc_plain(size_t size, unsigned flags, uintptr_t site);
/* The same, when its list has been tried if its size passes the gate. */
INTERNAL void *alloc_after_miss(size_t size, uintptr_t site);
/* One with a header, and more than the default alignment. */
INTERNAL void *alloc_aligned(size_t size, size_t align, unsigned flags, uintptr_t site);
/* The same, with none. `len` is whole pages. */
INTERNAL void *alloc_bare(size_t len, size_t align, unsigned flags, enum bare_state state,
                          uintptr_t site);
/* Memory for kmem's own use, which kfree refuses and a leak scan ignores. See own_free. */
INTERNAL void *alloc_own(size_t size, size_t align, unsigned flags, uintptr_t site);

/* The whole way: the bins, merging, growth and reclaim. */
HOT_INLINE void *alloc_slowly(struct request *request)
{
    keep_trying(attempt_request, request, request->units * UNIT, request->site);
    return request->result;
}

HOT_INLINE bool passes_gate(size_t size)
{
    return USUALLY(size < RACY_READ(hit_bounds.gate));
}

HOT_INLINE bool is_fit_to_take(const struct cached *item)
{
    return USUALLY(cached_intact(item)) && USUALLY(block_state(block_of(item)) == BLOCK_CACHED);
}

/*
 * NULL unless this CPU's list has a block, and `misfit` has no bit in common with its address. The
 * list and its units both come with ONE_CALL added, which folds into the address.
 */
HOT_INLINE void *alloc_charged(size_t list, size_t units, uintptr_t misfit)
{
    lock_token token;
    struct cpu_cache *cache = hit_begin(&token);

    if (USUALLY(cache)) {
        struct cached **head = (struct cached **)((uintptr_t)cache->head - 8 * ONE_CALL) + list;
        struct cached *item = *head;

        if (USUALLY(item && !((uintptr_t)item & misfit) && is_fit_to_take(item))) {
            list_pop(cache, head, units, 1);
            block_set_state(block_of(item), BLOCK_USED);
            hit_end(token);
            return item;
        }
    }
    hit_end(token);
    return NULL;
}

HOT_INLINE void *alloc_hit(size_t list, size_t units, uintptr_t misfit)
{
    return alloc_charged(list + ONE_CALL, units + ONE_CALL, misfit);
}

/* The same for a size that passes the gate, whose list is its units. */
HOT_INLINE void *alloc_exact_hit(size_t size)
{
    size_t units = biased_units_for(size, ONE_CALL);

    return alloc_charged(units, units, 0);
}

/* Whether a header would cost the block a page of its own, and that is much for its size. */
HOT_INLINE bool is_better_bare(size_t size, size_t align)
{
    return align > KMEM_PAGE ||
           (align == KMEM_PAGE && size && size <= BARE_CACHE_PAGES * KMEM_PAGE &&
            -size % KMEM_PAGE < HEADER);
}

HOT_INLINE void *alloc_any(size_t size, size_t align, unsigned flags, uintptr_t site)
{
    if (is_better_bare(size, align))
        return alloc_bare(ceil_to(greater(size, 1), KMEM_PAGE), align, flags, BARE_USED, site);
    return align > UNIT ? alloc_aligned(size, align, flags, site) : alloc_plain(size, flags, site);
}

#endif
