#include "free.h"
#include "damage.h"
#include "haste.h"

SELDOM static bool identify_by_address(const void *p, struct live_block *live)
{
    struct extent *extent = space_at((uintptr_t)p);

    if (extent && extent->kind == EXTENT_BARE) {
        live->bare = (struct bare *)extent;
        return extent->start == (uintptr_t)p && live->bare->state == BARE_USED;
    }
    if (!extent || extent->kind != EXTENT_SEGMENT || (uintptr_t)p % UNIT ||
        (uintptr_t)p < extent->start + SEGMENT_OVERHEAD)
        return false;
    live->heap = heap_of(extent->zone);
    if (live->heap == &small_heap && !header_is_in_span(p))
        segment_make_known(extent, (uintptr_t)p);
    return block_is(live->heap->key, live->block, BLOCK_USED) || is_sampled_block(p);
}

bool lock_and_identify(const void *p, struct live_block *live)
{
    live->bare = NULL;
    live->heap = &small_heap;
    live->block = block_of(p);
    take_lock();
    return (header_is_in_span(p) && block_is(SMALL_KEY, live->block, BLOCK_USED)) ||
           identify_by_address(p, live);
}

SELDOM bool lock_if_live(const void *p, struct live_block *live, uintptr_t site)
{
    if (USUALLY(lock_and_identify(p, live)))
        return true;
    unlock_and_refuse(p, HEADER, site);
    return false;
}

void unlock_after_free(size_t bytes, const struct block *merged, uintptr_t site)
{
    if (elastic)
        elastic->after_free(bytes, merged);
    unlock_and_report(site);
}

/* Past 8 KiB, a block costs little to merge for its size, and at the top it lowers the break. */
OUT_OF_LINE static bool is_better_merged(const struct cpu_cache *cache, size_t list)
{
    return list >= EXACT_LISTS && cache->head[list] &&
           lists_bytes(cache) > RACY_READ(allowances.plenty);
}

static bool put_on_list(struct block *block)
{
    size_t list = haste.roomy ? haste.roomy->list_for(block->units) : list_for(block->units);
    struct cpu_cache *cache;
    lock_token token;
    bool cached;

    if (!list)
        return false;
    cache = cache_enter(&token);
    cached = !is_better_merged(cache, list) && list_put(cache, list, block_payload(block));
    if (cached)
        block_set_state(block, BLOCK_CACHED);
    cache_leave(&token);
    return cached;
}

SELDOM void unlock_and_free(const struct live_block *live, uintptr_t site)
{
    size_t bytes = live_usable(live), in_depot = depot_bytes();
    const struct block *merged = NULL;

    if (live->bare)
        merged = bare_free(live->bare, 0);
    else if (live->heap == &small_heap && put_on_list(live->block))
        bytes += depot_bytes() - in_depot;
    else
        merged = heap_free_unless_damaged(live->heap, live->block);
    if (merged)
        haste_count_merges(1, bytes);
    unlock_after_free(bytes, merged, site);
}

SELDOM static void free_with_lock(void *p, uintptr_t site)
{
    struct live_block live;

    if (p && !KMEM_DEBUG)
        usage_ends(USAGE_BLOCK, (uintptr_t)p, 0);
    if (p && lock_if_live(p, &live, site))
        unlock_and_free(&live, site);
}

/* Settling here saves taking the lock, which is no gain where every hit takes it. */
HOT_INLINE bool cache_if_room(struct block *block, size_t list)
{
    lock_token token;
    struct cpu_cache *cache = hit_begin(&token);
    bool cached = cache && !is_better_merged(cache, list) &&
                  (!KMEM_PER_CPU || USUALLY(has_room(&cache->allowance, block->units, 1)) ||
                   lists_settle(cache)) &&
                  push_if_live(cache, block, list, block->units);

    hit_end(token);
    return cached;
}

OUT_OF_LINE void free_to_list(void *p, size_t list, uintptr_t site)
{
    if (!list || !block_intact(SMALL_KEY, block_of(p)) || !cache_if_room(block_of(p), list))
        free_with_lock(p, site);
}

OUT_OF_LINE void free_slowly(void *p, uintptr_t site)
{
    const struct roomy_calls *roomy = roomy_if_rounding();

    if (roomy)
        roomy->dispose(p, site);
    else
        free_to_list(p, can_read_header(p) ? list_for(block_of(p)->units) : 0, site);
}
