#include "growth.h"

#define MAX_NESTING  3 /* of growth inside a map hook inside growth */
#define HOOK_RESERVE (2 * KIBI / UNIT)

INTERNAL_DATA struct frontier frontier;

/*
 * A map hook that allocates would find the heap full, so a block is held back for it. That starts
 * once it has been seen to, or once there is a region, which such a hook needs to get going.
 */
static struct {
    bool wanted;
    struct block *block;
} hook_reserve;

size_t growth_step(void)
{
    return ceil_to(lesser(held_bytes() / 256 + 1, MEBI), KMEM_PAGE);
}

OUT_OF_LINE void reserve_for_hook(size_t bytes_to_leave)
{
    struct block *block;

    hook_reserve.wanted |= space.region_bytes && space.end && !pager.own_tables;
    if (!hook_reserve.wanted || hook_reserve.block)
        return;
    block = heap_fit(&main_heap, HOOK_RESERVE + bytes_to_leave / UNIT + MIN_UNITS);
    if (block)
        hook_reserve.block = heap_take(&main_heap, block, 0, HOOK_RESERVE, BLOCK_OWN);
}

/*
 * Backs the unused addresses at `start`, so that `bytes` are free there. A free block that ends at
 * `start` counts toward them, and is held meanwhile so that nobody else takes it.
 */
OUT_OF_LINE static bool extend(uintptr_t start, size_t bytes, struct page_range *fresh,
                               lock_token *token)
{
    const struct extent *left = start > space.base ? segment_at(start - 1) : NULL;
    bool joins = left && start + bytes + 2 * MEBI - left->start <= MAX_RUN;
    struct block *tail = joins ? heap_free_left(&main_heap, segment_blocks(left).fence) : NULL;
    size_t lacking = joins ? bytes - (tail ? lesser(bytes - 1, block_bytes(tail)) : 0)
                           : bytes + SEGMENT_OVERHEAD;
    size_t least = ceil_to(lacking, KMEM_PAGE), room = space_room_at(start);
    size_t len = lesser(greater(least, growth_step()), room);
    struct claim claim;
    bool mapped;

    if (least > room)
        return false;
    if (tail)
        heap_take(&main_heap, tail, 0, tail->units, BLOCK_OWN);
    claim_begin(&claim, start, start + len);
    mapped = space_map(start, len, KMEM_WRITE, token);
    if (!mapped && len > least)
        mapped = space_map(start, len = least, KMEM_WRITE, token);
    claim_end(&claim);
    if (tail)
        heap_discard(&main_heap, tail);
    if (!mapped)
        return false;
    segment_add(start, start + len);
    idle_note_growth(len);
    *fresh = (struct page_range){start, start + len};
    return true;
}

OUT_OF_LINE bool grow_anywhere(size_t bytes, struct page_range *fresh, lock_token *token)
{
    unsigned depth = claim_depth();
    size_t extra = 0;
    uintptr_t start;

    if (depth && !pager.own_tables) {
        hook_reserve.wanted = true;
        if (hook_reserve.block) {
            heap_discard(&main_heap, hook_reserve.block);
            hook_reserve.block = NULL;
            return true;
        }
        if (depth >= MAX_NESTING)
            return false;
    } else if (hook_reserve.wanted) {
        extra = (HOOK_RESERVE + MIN_UNITS) * UNIT;
    }

    start = space_find_low(ceil_to(bytes + extra + SEGMENT_OVERHEAD, KMEM_PAGE));
    if (!space.end || !extend(start ? start : space_top(), bytes + extra, fresh, token))
        return false;
    if (extra && !hook_reserve.block) {
        reserve_for_hook(bytes);
        fresh->end = fresh->start;
    }
    return true;
}

OUT_OF_LINE bool grow_after(struct block *block, size_t bytes, lock_token *token)
{
    struct block *end = block_right(block);
    struct page_range fresh;

    if (block_is(end, BLOCK_FREE))
        end = block_right(end);
    return block_is(end, BLOCK_FENCE) && in_window((uintptr_t)end) && !claim_depth() &&
           extend((uintptr_t)end + HEADER, bytes, &fresh, token);
}
