/* Allocating and freeing in the main heap: the hits inline, and the rest behind them. No lock. */
#ifndef KMEM_ALLOC_H
#define KMEM_ALLOC_H

#include "diagnose.h"
#include "growth.h"

struct request {
    size_t units;
    struct alignment alignment;
    unsigned flags; /* KMEM_NO_GROW */
    enum block_state state;
    struct page_range fresh; /* out: pages that were mapped for it */
};

/* The whole way: the bins, merging, growth and reclaim. Returns the payload. */
INTERNAL void *alloc_slowly(struct request *request, uintptr_t site);
/* A block with the default alignment, after alloc_hit has failed or could not be tried. */
INTERNAL void *alloc_miss(size_t size, unsigned flags, uintptr_t site);
/* For an aligned request of a quick list's size: a cached block that happens to fit, or NULL. */
INTERNAL void *alloc_from_depot(const struct request *request, uintptr_t site);
/* Memory for kmem's own use, which kfree refuses and a leak scan ignores. */
INTERNAL void *alloc_own(size_t size, size_t align, uintptr_t site);
/* Frees a block that is known to be live, or kmem's own. */
INTERNAL void free_miss(struct block *block, uintptr_t site);

HOT_INLINE void request_init(struct request *request, size_t size, size_t align, unsigned flags)
{
    request->units = units_for(size);
    request->alignment.align = greater(align, UNIT);
    request->alignment.skew = 0;
    request->flags = flags;
    request->state = BLOCK_USED;
    request->fresh.start = request->fresh.end = 0;
}

/* NULL unless this CPU's list has a block, and `misfit` has no bit in common with its address. */
HOT_INLINE void *alloc_hit(size_t units, uintptr_t misfit)
{
    lock_token token;
    struct cpu_cache *cache = hit_begin(&token);

    if (USUALLY(cache)) {
        struct cached *item = cache->head[units];

        if (USUALLY(item && !((uintptr_t)item & misfit) && cached_intact(item) &&
                    block_state(block_of(item)) == BLOCK_CACHED)) {
            list_pop(cache, units);
            block_set_state(block_of(item), BLOCK_USED);
            hit_end(token);
            return item;
        }
    }
    hit_end(token);
    return NULL;
}

/* `block` has a readable header. False unless it is live and this CPU's list has room. */
HOT_INLINE bool free_hit(struct block *block)
{
    size_t units = block->units;
    lock_token token;
    struct cpu_cache *cache;

    if (RARELY(units >= BLOCK_LISTS) || RARELY(!block_intact(block)))
        return false;
    cache = hit_begin(&token);
    if (USUALLY(cache && block_state(block) == BLOCK_USED &&
                list_push(cache, units, block_payload(block)))) {
        block_set_state(block, BLOCK_CACHED);
        hit_end(token);
        return true;
    }
    hit_end(token);
    return false;
}

HOT_INLINE bool is_live(const void *p)
{
    return header_is_readable(p) && block_is(block_of(p), BLOCK_USED);
}

#endif
