/*
 * The window is not reserved, so a program may map something in the heap's way. A map hook that
 * meets it fails. Before the call gives up it runs the shrinkers, and this one claims those
 * addresses for good, so that the next attempt looks elsewhere.
 */
#include "memory.h"

static THREAD_LOCAL struct {
    struct page_range pages;
    enum zone zone;
} obstacle;

static bool is_mapped(uintptr_t page)
{
    unsigned char resident;

    return mincore((void *)page, KMEM_PAGE, &resident) == 0;
}

/* Addresses are plentiful, so it doubles, in the way that the zone grows, until it is past. */
static struct page_range reach_past(struct page_range pages, enum zone zone)
{
    while (zone == ZONE_LOW && in_window(pages.end + range_length(pages)) && is_mapped(pages.end))
        pages.end += range_length(pages);
    while (zone == ZONE_HIGH && in_window(pages.start - range_length(pages)) &&
           is_mapped(pages.start - KMEM_PAGE))
        pages.start -= range_length(pages);
    return pages;
}

/* With the lock. It takes the first stretch that the heap does not use, if that suits the zone. */
static bool claim_unused(struct extent *claim, struct page_range pages, enum zone zone)
{
    const struct extent *high = space.zones[ZONE_HIGH], *used;

    if (zone == ZONE_HIGH)
        pages.start = greater(pages.start, space_top());
    else if (high)
        pages.end = lesser(pages.end, high->first);
    while (pages.start < pages.end && (used = space_at(pages.start)))
        pages.start = used->end;
    if (pages.start >= pages.end)
        return false;
    pages.end = lesser(pages.end, pages.start + space_room_at(pages.start));
    if (zone == ZONE_LOW)
        forget_low_addresses(pages, true);
    space_insert(claim, zone, EXTENT_CLAIM, pages);
    return true;
}

/* The claim cannot come from the heap, which has just failed to grow. */
static bool go_around(struct kmem_shrinker *, size_t)
{
    struct page_range pages = obstacle.pages;
    struct extent *claim;
    bool claimed;

    if (!range_length(pages))
        return false;
    obstacle.pages = range_at(0, 0);
    claim =
        mmap(nullptr, sizeof *claim, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (claim == MAP_FAILED)
        return false;
    take_lock();
    claimed = claim_unused(claim, pages, obstacle.zone);
    drop_lock();
    if (!claimed)
        munmap(claim, sizeof *claim);
    return true;
}

void note_obstacle(struct page_range pages, enum zone zone)
{
    static struct kmem_shrinker detour = {.shrink = go_around};

    obstacle.pages = reach_past(pages, zone);
    obstacle.zone = zone;
    take_lock();
    shrinker_add(&detour);
    drop_lock();
}
