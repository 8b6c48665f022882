#include "space.h"

#define NESTED_REACH (8 * KIBI) /* of stack, from one claim to the next inside it */

INTERNAL_DATA struct address_space space;

OUT_OF_LINE void claim_begin(struct claim *claim, uintptr_t start, uintptr_t end)
{
    extent_insert(&space.low, &claim->extent, start, end, EXTENT_CLAIM);
    claim->stack = (uintptr_t)__builtin_frame_address(0);
    claim->next = space.claims;
    space.claims = claim;
}

OUT_OF_LINE void claim_end(struct claim *claim)
{
    struct claim **link = &space.claims;

    while (*link != claim)
        link = &(*link)->next;
    *link = claim->next;
    extent_remove(&space.low, &claim->extent);
}

/* kmem does not know which task it runs in. But a call's own claims lie just up its own stack. */
OUT_OF_LINE unsigned claim_depth(void)
{
    uintptr_t stack = (uintptr_t)__builtin_frame_address(0);
    unsigned depth = 0;

    for (const struct claim *claim = space.claims; claim; claim = claim->next) {
        if (claim->stack - stack < NESTED_REACH) {
            stack = claim->stack;
            depth++;
        }
    }
    return depth;
}

static uintptr_t space_ceiling(void)
{
    return space.mappings ? space.mappings->first : space.end;
}

OUT_OF_LINE size_t space_room_at(uintptr_t start)
{
    const struct extent *next = extent_from(space.low, start);

    return (next ? next->start : space_ceiling()) - start;
}

OUT_OF_LINE uintptr_t space_find_low(size_t len)
{
    uintptr_t start = extent_find_gap(space.low, space.base, len);

    return space_ceiling() - start >= len ? start : 0;
}

uintptr_t space_find_high(size_t len)
{
    uintptr_t ceiling = space_ceiling(), start = extent_find_gap(space.mappings, ceiling, len);

    if (space.end - start >= len)
        return start;
    return ceiling - space_top() >= len ? ceiling - len : 0;
}

OUT_OF_LINE bool space_map(uintptr_t start, size_t len, unsigned flags, lock_token *token)
{
    bool mapped;

    KMEM_UNLOCK(*token);
    mapped = pager_map(start, len, flags);
    *token = KMEM_LOCK();
    space.map_calls += mapped;
    if (mapped && start < space_top())
        space.high_water = greater(space.high_water, start + len);
    return mapped;
}

OUT_OF_LINE bool space_unmap(uintptr_t start, size_t len, lock_token *token)
{
    bool unmapped;

    KMEM_UNLOCK(*token);
    unmapped = may_flush() && pager.hooks.unmap((void *)start, len);
    *token = KMEM_LOCK();
    space.unmap_calls += unmapped;
    return unmapped;
}

size_t space_capacity(void)
{
    size_t window = space.end - space.base;

    return space.region_bytes + (pager.hooks.memory ? lesser(window, pager.hooks.memory) : window);
}
