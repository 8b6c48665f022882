#include "resize.h"
#include "damage.h"
#include "haste.h"

static bool grow_in_place(struct heap *heap, struct block *block, size_t units, unsigned ways)
{
    return heap_resize(heap, block, units) ||
           (elastic && elastic->grow_after(heap, block, units, ways & AT_ANY_PRICE) &&
            heap_resize(heap, block, units));
}

/* The bytes move with the lock down. Meanwhile the block takes in both of its places. */
SELDOM static void *slide_down(struct heap *heap, struct block *block, size_t units)
{
    size_t size = block_usable(block);
    struct block *wide = heap_widen(heap, block, units);

    if (!wide)
        return NULL;
    drop_lock();
    copy_downward(block_payload(wide), block_payload(block), size);
    take_lock();
    heap_resize(heap, wide, units);
    return block_payload(wide);
}

static void *grow_block(struct heap *heap, struct block *block, size_t units, unsigned ways)
{
    void *p = grow_in_place(heap, block, units, ways) ? block_payload(block) : NULL;

    if (!p && (ways & BY_MOVING_PAGES) && elastic && block_bytes(block) >= LEAST_REMAP)
        p = elastic->remap(heap, block, units);
    if (!p && (ways & BY_SLIDING) && block->left == LEFT_FREE)
        p = slide_down(heap, block, units);
    return p;
}

SELDOM void *unlock_and_resize(const struct live_block *live, size_t size, unsigned ways,
                               uintptr_t site)
{
    size_t had = live_usable(live), units = round_to_class(units_for(size));
    size_t len = ceil_to(greater(size, 1), KMEM_PAGE);
    void *p = block_payload(live->block);

    haste_count_resize();
    if (size > had) {
        p = live->bare ? NULL : grow_block(live->heap, live->block, units, ways);
        unlock_and_report(site);
        return p;
    }
    if (!live->bare)
        heap_resize(live->heap, live->block, lesser(units, live->block->units));
    else if (len < had)
        bare_free(live->bare, len);
    unlock_after_free(had - live_usable(live),
                      !live->bare && live_usable(live) < had ? block_right(live->block) : NULL,
                      site);
    return p;
}
