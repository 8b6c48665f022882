#include "readable.h"

INTERNAL_DATA struct hit_bounds hit_bounds;
INTERNAL_DATA uint64_t known_groups[GROUP_SLOTS];

static void set_span(uintptr_t start, uintptr_t end)
{
    RACY_WRITE(hit_bounds.span_start, start);
    RACY_WRITE(hit_bounds.plain_start, hit_bounds.bare_blocks ? NO_SIZE : start);
    RACY_WRITE(hit_bounds.span_end, end);
}

void readable_count_bare(size_t change)
{
    RACY_WRITE(hit_bounds.bare_blocks, hit_bounds.bare_blocks + change);
    set_span(hit_bounds.span_start, hit_bounds.span_end);
}

SELDOM void readable_offer(uintptr_t start, uintptr_t end, size_t too_short)
{
    size_t length = hit_bounds.span_end ? hit_bounds.span_end - hit_bounds.span_start : 0;

    if (end - (start + UNIT) > greater(length, too_short))
        set_span(start + UNIT, end);
    else if (length && length <= too_short)
        set_span(hit_bounds.span_start, 0); /* a start of 0 could let NULL in, for a moment */
}

SELDOM void readable_learn(uintptr_t address, struct page_range range)
{
    uintptr_t group = floor_to(address, GROUP_BYTES);
    uint64_t *slot = group_slot(address), area = address / AREA_BYTES << 32;
    size_t first = (greater(range.start, group) - group) / KMEM_PAGE;
    size_t last = (lesser(range.end - 1, group + GROUP_BYTES - 1) - group) / KMEM_PAGE;
    uint64_t pages = only_bit(last + 1) - only_bit(first);

    /* A hit takes the area from the pointer, which may lie just past the page of its header. */
    if (slot == &known_groups[GROUP_SLOTS - 1])
        pages &= ~only_bit(GROUP_PAGES - 1);
    RACY_WRITE(*slot, (*slot >> 32 << 32 == area ? *slot : area) | pages);
}

void readable_unlearn(struct page_range pages)
{
    size_t groups = (pages.end - 1) / GROUP_BYTES - pages.start / GROUP_BYTES + 1;

    for (size_t i = 0; i < lesser(groups, GROUP_SLOTS); i++)
        RACY_WRITE(*group_slot(pages.start + i * GROUP_BYTES), 0);
}

void readable_forget(struct page_range pages)
{
    uintptr_t start = hit_bounds.span_start, end = hit_bounds.span_end;

    if (pages.start >= end || pages.end + UNIT <= start)
        return;
    set_span(start, greater(start, pages.start));
    if (pages.end + UNIT < end)
        readable_offer(pages.end, end, 0);
}

/*
 * The header's page alone would not do. If the block is bare, that page may be cut away and filled
 * with data just after it was looked up.
 */
OUT_OF_LINE bool can_read_header(const void *p)
{
    uintptr_t address = (uintptr_t)p;

    if (header_is_in_span(p))
        return true;
    for (; in_known_group(address); address -= UNIT)
        if (address % KMEM_PAGE)
            return true;
    return false;
}
