#include "release.h"
#include "../heap/scan.h"
#include "../supply/pager.h"
#include "../supply/source.h"
#include "damage.h"
#include "retire.h"
#include "tuning.h"

bool growth_is_reversible(void)
{
    return pager_can_unmap() || source_takes_back();
}

unsigned release_rights(void)
{
    bool may_wait;

    if (callout_depth())
        return 0;
    may_wait = caller_may_wait();
    if (pager_can_unmap())
        return may_wait ? RELEASE_WINDOW : 0;
    /* In a kernel that has a shootdown, the source may well use it. */
    return source_takes_back() && (may_wait || !KMEM_CAN_FLUSH) ? RELEASE_SOURCE : 0;
}

/* With no flush the heap is in the direct map, and only what did not fit is in the window. */
static bool can_only_retire(enum zone zone)
{
    return !KMEM_CAN_FLUSH && zone_is_in_window(zone) && source_takes_any_page();
}

static struct page_range pages_to_release(const struct extent *segment, struct block *block,
                                          unsigned rights)
{
    struct page_range whole = range_at(segment->start, segment->end - segment->start);
    unsigned needed = zone_is_in_window(segment->zone) ? RELEASE_WINDOW : RELEASE_SOURCE;

    if (can_only_retire(segment->zone)) {
        whole = segment_spare_pages(segment, block);
        return (rights & RELEASE_SOURCE) && can_retire(whole) ? whole : range_at(0, 0);
    }
    if (segment->zone == ZONE_REGIONS || !(rights & needed))
        return range_at(0, 0);
    if (needed == RELEASE_WINDOW || source_takes_any_page())
        return segment_spare_pages(segment, block);
    if (block_bytes(block) + SEGMENT_OVERHEAD == range_length(whole) &&
        source_is_whole_piece(whole))
        return whole;
    return range_at(0, 0);
}

OUT_OF_LINE static void unmap_or_restore(enum zone zone, struct page_range pages,
                                         struct sweep_result *result)
{
    struct extent claim;
    bool unmapped;

    space_insert(&claim, zone, EXTENT_CLAIM, pages);
    unmapped = pager_unmap(&claim, pages);
    space_remove(&claim);
    if (unmapped)
        return;
    pages = range_at(claim.start,
                     claim.end - claim.start); /* so that it needs no registers meanwhile */
    segment_add((enum zone)claim.zone, pages);
    result->bytes -= range_length(pages);
    result->refused = true;
}

OUT_OF_LINE void release_block(struct block *block, unsigned rights, struct sweep_result *result)
{
    struct extent *segment = segment_at((uintptr_t)block);
    struct page_range pages = pages_to_release(segment, block, rights);
    enum zone zone = segment->zone;

    if (!range_length(pages)) {
        result->in_vain++;
        return;
    }
    segment_cut(segment, block, pages);
    if (!heap_totals.holes_are_readable)
        readable_forget(pages);
    note_hole(zone, pages);
    result->bytes += range_length(pages);
    if (!zone_is_in_window(zone))
        source_give(pages);
    else if (can_only_retire(zone))
        retire_pages(zone, pages);
    else
        unmap_or_restore(zone, pages, result);
}

HOT_INLINE void sweep(struct heap *heap, size_t keep, unsigned rights, struct sweep_result *result)
{
    struct bin_scan scan;
    struct block *block;

    scan_begin(&scan, heap, (KMEM_PAGE - 2 * SEGMENT_OVERHEAD) / UNIT);
    while (free_bytes() > keep && (block = scan_next(&scan))) {
        release_block(block, rights, result);
        let_others_in();
    }
    scan_end(&scan);
}

void release_down_to(size_t keep, unsigned rights, struct sweep_result *result)
{
    for (struct heap *heap = large_heap; heap; heap = heap == large_heap ? &small_heap : NULL)
        sweep(heap, keep, rights, result);
}
