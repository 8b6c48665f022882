#include "readable.h"
#include "tuning.h"

INTERNAL_DATA struct hit_bounds hit_bounds;
INTERNAL_DATA uint64_t known_groups[GROUP_SLOTS];

/*
 * The groups cover 128 MiB. Where two want one slot, a coarser table takes over, which only a miss
 * reads. Its slots are alike, but a bit stands for a *chunk* that lies wholly in one segment.
 */
#define CHUNK_SLOTS 256
#define CHUNK_AREA  (CHUNK_BYTES * SLOT_BITS * CHUNK_SLOTS)

static uint64_t known_chunks[CHUNK_SLOTS];

HOT_INLINE uint64_t *chunk_slot(uintptr_t address)
{
    return &known_chunks[address / CHUNK_BYTES / SLOT_BITS % CHUNK_SLOTS];
}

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
    uintptr_t group = floor_to(address, GROUP_BYTES), chunk = floor_to(address, CHUNK_BYTES);
    uint64_t *slot = group_slot(address), mark = address / AREA_BYTES << 32;
    size_t first = (greater(range.start, group) - group) / KMEM_PAGE;
    size_t last = (lesser(range.end - 1, group + GROUP_BYTES - 1) - group) / KMEM_PAGE;

    mark |= only_bit(last + 1) - only_bit(first);
    if ((PREFERS_CHUNKS || (*slot && (*slot ^ mark) >> 32)) && chunk >= range.start &&
        range.end - chunk >= CHUNK_BYTES) {
        slot = chunk_slot(address);
        mark = address / CHUNK_AREA << 32 | only_bit(address / CHUNK_BYTES % SLOT_BITS);
    }
    RACY_WRITE(*slot, (*slot ^ mark) >> 32 ? mark : *slot | mark);
}

HOT_INLINE void clear_slots(uint64_t *slots, size_t count, size_t reach, struct page_range pages)
{
    size_t first = pages.start / reach, last = lesser((pages.end - 1) / reach, first + count - 1);

    for (size_t i = first; i <= last; i++)
        RACY_WRITE(slots[i % count], 0);
}

void readable_unlearn(struct page_range pages)
{
    clear_slots(known_groups, GROUP_SLOTS, GROUP_BYTES, pages);
    clear_slots(known_chunks, CHUNK_SLOTS, SLOT_BITS * CHUNK_BYTES, pages);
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

bool in_known_chunk(uintptr_t address)
{
    return slot_vouches_for(chunk_slot(address), address, CHUNK_BYTES, CHUNK_AREA);
}

/*
 * The header's page alone would not do. If the block is bare, that page may be cut away and filled
 * with data just after it was looked up.
 */
SELDOM bool can_read_header(const void *p)
{
    uintptr_t address = (uintptr_t)p;

    if (header_is_in_span(p))
        return true;
    for (; in_known_group(address) || in_known_chunk(address); address -= UNIT)
        if (address % KMEM_PAGE)
            return true;
    return false;
}
