#include "resize.h"

#define MAX_UNCACHED 32 /* neighbours in one hold of the lock */

/* A neighbour that was just freed, or carved in the same batch, is the head of its list. */
static bool uncache_right(struct block *block)
{
    struct block *right = block_right(block);
    struct cpu_cache *cache;
    lock_token token;
    bool taken;

    if (block_is(right, BLOCK_FREE))
        right = block_right(right);
    if (!block_is(right, BLOCK_CACHED))
        return false;
    cache = cache_enter(&token);
    taken =
        cache->head[right->units] == block_payload(right) && cached_intact(block_payload(right));
    if (taken)
        list_pop(cache, right->units);
    cache_leave(&token);
    if (taken)
        heap_discard(&main_heap, right);
    return taken;
}

OUT_OF_LINE bool resize_in_place(struct block *block, size_t units, uintptr_t site)
{
    lock_token token = KMEM_LOCK();
    size_t had = block->units;
    bool done = heap_resize(&main_heap, block, units);

    for (int i = 0; !done && i < MAX_UNCACHED && uncache_right(block); i++)
        done = heap_resize(&main_heap, block, units);
    if (!done && units * UNIT <= space_capacity() &&
        grow_after(block, (units - had) * UNIT, &token))
        done = heap_resize(&main_heap, block, units);
    if (block->units < had)
        unlock_after_free((had - block->units) * UNIT, block_right(block), token, site);
    else
        unlock_and_report(token, site);
    return done;
}

OUT_OF_LINE void *resize_by_sliding(struct block *block, size_t units, uintptr_t site)
{
    size_t size = block_usable(block);
    lock_token token;
    struct block *wide;

    if (RACY_READ(block->left) != LEFT_FREE)
        return NULL;
    token = KMEM_LOCK();
    wide = heap_widen(&main_heap, block, units);
    unlock_and_report(token, site);
    if (!wide)
        return NULL;
    copy_bytes(block_payload(wide), block_payload(block), size);
    resize_in_place(wide, units, site);
    return block_payload(wide);
}

/*
 *   old:          |hh|  moved pages  |tt|
 *   new:   | head  hh|  moved pages  |tt    tail      |
 *
 * The head and tail are fresh pages, with room to spare for a segment's tags. Only h and t, the
 * payload's partial pages, are copied.
 */
struct remap {
    struct page_range from;
    uintptr_t start, middle, tail, end;
};

/* Returns with the claim ended. After a failure, the pages that did arrive join the heap. */
static bool remap_pages(const struct remap *plan, lock_token *token)
{
    struct claim claim;
    bool head, tail, moved = false;

    claim_begin(&claim, plan->start, plan->end);
    tail = space_map(plan->tail, plan->end - plan->tail, KMEM_WRITE, token);
    head = tail && space_map(plan->start, plan->middle - plan->start, KMEM_WRITE, token);
    if (head) {
        KMEM_UNLOCK(*token);
        moved = pager.hooks.move((void *)plan->from.start, (void *)plan->middle,
                                 plan->tail - plan->middle);
        *token = KMEM_LOCK();
    }
    claim_end(&claim);
    if (!moved && tail)
        segment_add(plan->tail, plan->end);
    if (!moved && head)
        segment_add(plan->start, plan->middle);
    return moved;
}

SELDOM void *resize_by_remapping(struct block *block, size_t units, uintptr_t site)
{
    const size_t margin = SEGMENT_OVERHEAD + MIN_BLOCK;
    uintptr_t old = (uintptr_t)block_payload(block), old_end = (uintptr_t)block_right(block), moved;
    size_t before, len;
    struct remap plan;
    struct block *room, *header;
    lock_token token;

    if (!pager.hooks.move || !in_window(old) || !may_flush())
        return NULL;
    token = KMEM_LOCK();
    plan.from = segment_spare_pages(block, true);
    before = ceil_to(plan.from.start - old + margin, KMEM_PAGE);
    len = ceil_to(before - (plan.from.start - old) + units * UNIT + margin, KMEM_PAGE);
    plan.start = claim_depth() ? 0 : space_find_low(len);
    plan.middle = plan.start + before;
    plan.tail = plan.middle + (plan.from.end - plan.from.start);
    plan.end = plan.start + len;
    if (!plan.start || !remap_pages(&plan, &token)) {
        unlock_and_report(token, site);
        return NULL;
    }

    /* The block becomes part of the heap in the same breath, so that nobody else can take it. */
    moved = plan.middle - (plan.from.start - old);
    header = block_of((void *)moved);
    copy_bytes((void *)moved, (void *)old, plan.from.start - old);
    copy_bytes((void *)plan.tail, (void *)plan.from.end, old_end - plan.from.end);
    segment_cut(block, plan.from);
    room = segment_add(plan.start, plan.end);
    heap_take(&main_heap, room, units_between(room, header), units, BLOCK_USED);
    unlock_and_report(token, site);
    return (void *)moved;
}
