/* From a pointer to its live block, and freeing that. Call these without the lock. */
#ifndef KMEM_FREE_H
#define KMEM_FREE_H

#include "merge.h"

/* A live block: bare, or else with a header and in `heap`. */
struct live_block {
    struct bare *bare;
    struct heap *heap;
    struct block *block;
};

/* Takes the lock, and returns whether `p` is a live block. */
INTERNAL bool lock_and_identify(const void *p, struct live_block *live);
/* The same, but if it is not, this reports that and keeps no lock. */
INTERNAL bool lock_if_live(const void *p, struct live_block *live, uintptr_t site);
/* With the lock, which it drops for good: lets idle memory go back, if it is time. */
INTERNAL void unlock_after_free(size_t bytes, const struct block *merged, uintptr_t site);
INTERNAL void unlock_and_free(const struct live_block *live, uintptr_t site);
/* `list` is the one for the size in its header, or 0 if there is none or that cannot be read. */
INTERNAL void free_to_list(void *p, size_t list, uintptr_t site);
/* Frees any block, or reports the pointer. */
INTERNAL void free_slowly(void *p, uintptr_t site);

HOT_INLINE size_t live_usable(const struct live_block *live)
{
    return live->bare ? bare_length(live->bare) : block_usable(live->block);
}

/* False says nothing. */
HOT_INLINE bool is_surely_small_and_live(const void *p)
{
    return has_known_header(p) && USUALLY(block_is(SMALL_KEY, block_of(p), BLOCK_USED));
}

HOT_INLINE bool push_if_live(struct cpu_cache *cache, struct block *block, size_t list,
                             size_t units)
{
    if (RARELY(block_state(block) != BLOCK_USED) ||
        RARELY(!list_push(cache, list, block_payload(block), units, 1)))
        return false;
    block_set_state(block, BLOCK_CACHED);
    return true;
}

/* `block` has a sound header. False unless it is live, and this CPU has room for it. */
HOT_INLINE bool cache_live_block(struct block *block, size_t list, size_t units)
{
    lock_token token;
    struct cpu_cache *cache = hit_begin(&token);

    if (USUALLY(cache && push_if_live(cache, block, list, units))) {
        hit_end(token);
        return true;
    }
    hit_end(token);
    return false;
}

/* The same for any header that is known. */
HOT_INLINE bool free_hit(struct block *block)
{
    size_t units = block->units;

    return USUALLY(units < EXACT_LISTS) && USUALLY(block_intact(SMALL_KEY, block)) &&
           USUALLY(cache_live_block(block, units, units));
}

#endif
