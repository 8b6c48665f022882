#include "space.h"

INTERNAL_DATA struct address_space space;

void space_open_window(uintptr_t base, size_t size)
{
    space.base = base;
    space.end = base + size;
}

static uintptr_t high_zone_start(void)
{
    return space.zones[ZONE_HIGH] ? space.zones[ZONE_HIGH]->first : space.end;
}

static void note_reach(const struct extent *extent)
{
    ASSERT(zone_is_in_window(extent->zone) == in_window(extent->start));
    ASSERT(space_top() <= high_zone_start());
    if (KMEM_DEBUG && !zone_is_in_window(extent->zone))
        range_widen(&space.outer, range_at(extent->start, extent->end - extent->start));
}

SELDOM void space_insert(struct extent *extent, enum zone zone, enum extent_kind kind,
                         struct page_range range)
{
    ASSERT_LOCKED();
    extent->kind = (uint8_t)kind;
    extent->zone = (uint8_t)zone;
    extent->in_flight = 0;
    extent_insert(&space.zones[zone], extent, range.start, range.end);
    note_reach(extent);
}

void space_remove(struct extent *extent)
{
    ASSERT_LOCKED();
    ASSERT(!extent->in_flight);
    extent_remove(&space.zones[extent->zone], extent);
}

SELDOM void space_set_end(struct extent *extent, uintptr_t end)
{
    ASSERT_LOCKED();
    ASSERT(!extent->in_flight);
    extent_set_end(&space.zones[extent->zone], extent, end);
    note_reach(extent);
}

OUT_OF_LINE struct extent *space_at(uintptr_t address)
{
    struct extent *found = NULL;

    ASSERT_LOCKED();
    if (in_window(address))
        return extent_at(space.zones[address < space_top() ? ZONE_LOW : ZONE_HIGH], address);
    for (size_t zone = ZONE_REGIONS; zone < ZONE_COUNT && !found; zone++)
        found = extent_at(space.zones[zone], address);
    return found;
}

SELDOM struct extent *space_from(uintptr_t address)
{
    struct extent *first = NULL;

    ASSERT_LOCKED();
    for (size_t zone = 0; zone < ZONE_COUNT; zone++) {
        struct extent *found = extent_from(space.zones[zone], address);

        if (found && (!first || found->start < first->start))
            first = found;
    }
    return first;
}

size_t space_room_at(uintptr_t start)
{
    const struct extent *next = space_from(start);

    return lesser(next ? next->start : space.end, space.end) - start;
}

OUT_OF_LINE uintptr_t space_find(enum zone zone, size_t len)
{
    uintptr_t edge;

    ASSERT_LOCKED();
    if (zone == ZONE_LOW) {
        edge = extent_lowest_gap(space.zones[zone], space.base, len);
        return high_zone_start() - edge >= len ? edge : 0;
    }
    edge = extent_highest_gap(space.zones[zone], space.end, len);
    return edge - space_top() >= len ? edge - len : 0;
}

SELDOM const struct extent *space_find_fault(void)
{
    const struct extent *fault = NULL;

    for (size_t zone = 0; zone < ZONE_COUNT && !fault; zone++)
        fault = extent_find_fault(space.zones[zone]);
    return fault;
}
