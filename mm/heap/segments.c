#include "segments.h"

INTERNAL_DATA uintptr_t known_groups[GROUP_SLOTS];
INTERNAL_DATA struct heap main_heap;
INTERNAL_DATA struct segment_totals segments;
INTERNAL_DATA struct payload_span common_span;

OUT_OF_LINE struct extent *segment_at(uintptr_t address)
{
    struct extent *extent = extent_at(*tree_for(address), address);

    return extent && extent->kind == EXTENT_SEGMENT ? extent : NULL;
}

SELDOM struct extent *segment_from(uintptr_t address)
{
    struct extent *low = extent_from(space.low, address);
    struct extent *region = extent_from(space.regions, address);

    while (low && low->kind != EXTENT_SEGMENT)
        low = extent_from(space.low, low->end);
    return !low || (region && region->start < low->start) ? region : low;
}

OUT_OF_LINE static void offer_as_common(const struct extent *segment)
{
    bool spans_holes = pager.hooks.readable && in_window(segment->start);
    uintptr_t start = (spans_holes ? space.base : segment->start) + SEGMENT_OVERHEAD;

    if (segment->end - start > common_span.end - common_span.start) {
        RACY_WRITE(common_span.start, start);
        RACY_WRITE(common_span.end, segment->end);
    }
}

OUT_OF_LINE bool learn_group(uintptr_t address)
{
    lock_token token = KMEM_LOCK();
    const struct extent *segment = segment_at(address);
    uintptr_t group = floor_to(address, GROUP),
              *slot = &known_groups[address / GROUP % GROUP_SLOTS];

    if (segment) {
        uintptr_t known = floor_to(*slot, GROUP) == group ? *slot : group;

        for (unsigned i = 0; i < GROUP / KMEM_PAGE; i++) {
            uintptr_t page = group + i * KMEM_PAGE;

            if (page >= segment->start && page + KMEM_PAGE - 1 < segment->end)
                known |= only_bit(i);
        }
        RACY_WRITE(*slot, known);
        offer_as_common(segment);
    }
    KMEM_UNLOCK(token);
    return segment;
}

static void forget_groups(struct page_range pages)
{
    size_t first = pages.start / GROUP;
    size_t count = lesser((pages.end - 1) / GROUP - first + 1, GROUP_SLOTS);

    while (count--)
        RACY_WRITE(known_groups[(first + count) % GROUP_SLOTS], 0);
}

OUT_OF_LINE static void segment_begin(uintptr_t start, uintptr_t end)
{
    struct extent *segment = (struct extent *)start;

    extent_insert(tree_for(start), segment, start, end, EXTENT_SEGMENT);
    segments.count++;
    offer_as_common(segment);
}

OUT_OF_LINE static void segment_end(struct extent *segment)
{
    extent_remove(tree_for(segment->start), segment);
    segments.count--;
}

OUT_OF_LINE static void segment_resize(struct extent *segment, uintptr_t end)
{
    extent_set_end(tree_for(segment->start), segment, end);
    offer_as_common(segment);
}

OUT_OF_LINE struct block *segment_add(uintptr_t start, uintptr_t end)
{
    struct extent *left = segment_at(start - 1), *right = segment_at(end);
    struct block *from = (struct block *)(start + SEGMENT_HEAD), *to = block_of((void *)end);

    segments.backed += end - start;
    segments.peak = greater(segments.peak, segments.backed);
    if (left && (in_window(start - 1) != in_window(start) || end - left->start > MAX_RUN ||
                 !block_is(segment_blocks(left).fence, BLOCK_FENCE)))
        left = NULL;
    if (right && in_window(end) == in_window(start) &&
        right->end - (left ? left->start : start) <= MAX_RUN) {
        to = segment_blocks(right).first;
        end = right->end;
        segment_end(right);
    } else {
        block_begin(to, 0, BLOCK_FENCE);
    }
    if (left) {
        from = segment_blocks(left).fence;
        segment_resize(left, end);
    } else {
        block_set_left(from, LEFT_TAKEN);
        segment_begin(start, end);
    }
    return heap_add(&main_heap, from, to);
}

/* What stays on either side of the pages is nothing, or a block. */
OUT_OF_LINE struct page_range segment_spare_pages(struct block *block, bool in_use)
{
    uintptr_t from = (uintptr_t)block, to = (uintptr_t)block_right(block);
    struct page_range pages = {ceil_to(from + HEADER, KMEM_PAGE),
                               floor_to(to - SEGMENT_HEAD, KMEM_PAGE)};

    if (pages.start - HEADER - from == UNIT)
        pages.start += KMEM_PAGE;
    if (to - SEGMENT_HEAD - pages.end == UNIT)
        pages.end -= KMEM_PAGE;
    if (!in_use && from % KMEM_PAGE == SEGMENT_HEAD &&
        segment_at(from)->start == from - SEGMENT_HEAD)
        pages.start = from - SEGMENT_HEAD;
    if (!in_use && block_state(block_right(block)) == BLOCK_FENCE)
        pages.end = to + HEADER;
    if (!in_window(from) || pages.end < pages.start)
        pages.end = pages.start;
    return pages;
}

OUT_OF_LINE void segment_cut(struct block *block, struct page_range pages)
{
    struct extent *segment = segment_at((uintptr_t)block);
    struct block *after = block_right(block), *fence = block_of((void *)pages.start);
    uintptr_t end = segment->end;

    if (common_span.start == segment->start + SEGMENT_OVERHEAD && !pager.hooks.readable)
        RACY_WRITE(common_span.end, common_span.start);
    forget_groups(pages);
    segments.backed -= pages.end - pages.start;
    block_set_state(block, BLOCK_MERGED);

    if (pages.start == segment->start) {
        segment_end(segment);
    } else {
        segment_resize(segment, pages.start);
        block_seal(fence, 0, BLOCK_FENCE);
        if (fence != block) {
            block_set_left(fence, LEFT_TAKEN);
            heap_add(&main_heap, block, fence);
        }
    }
    if (pages.end != end) {
        struct block *first = (struct block *)(pages.end + SEGMENT_HEAD);

        segment_begin(pages.end, end);
        block_set_left(first, LEFT_TAKEN);
        if (first != after)
            heap_add(&main_heap, first, after);
    }
}
