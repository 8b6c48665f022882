#include "segments.h"

typedef char payloads_are_aligned[SEGMENT_OVERHEAD % UNIT ? -1 : 1];

/* With no span, a free reaches the table in one comparison. That beats a span that few fall in. */
#define LEAST_SPAN_SHARE 16

INTERNAL_DATA struct heap small_heap;
INTERNAL_DATA struct heap *large_heap;
INTERNAL_DATA struct heap_totals heap_totals;

OUT_OF_LINE struct extent *segment_at(uintptr_t address)
{
    struct extent *extent = space_at(address);

    return extent && extent->kind == EXTENT_SEGMENT ? extent : NULL;
}

SELDOM struct extent *segment_from(uintptr_t address)
{
    struct extent *extent = space_from(address);

    while (extent && extent->kind != EXTENT_SEGMENT)
        extent = space_from(extent->end);
    return extent;
}

SELDOM struct block_row row_holding(uintptr_t address)
{
    const struct extent *segment = segment_at(address);

    return segment ? segment_row(segment) : block_row(NULL, NULL, 0);
}

SELDOM struct block *own_free(void *p)
{
    struct block *block = block_of(p);

    return heap_free(large_heap && block_intact(LARGE_KEY, block) ? large_heap : &small_heap,
                     block);
}

SELDOM static void offer_as_span(const struct extent *segment)
{
    bool takes_in_holes = heap_totals.holes_are_readable && segment->zone == ZONE_LOW;

    if (!zone_is_for_large(segment->zone))
        readable_offer(takes_in_holes ? window_base() : segment->start, segment->end,
                       heap_totals.small_bytes / LEAST_SPAN_SHARE);
}

void segment_make_known(const struct extent *segment, uintptr_t address)
{
    offer_as_span(segment);
    readable_learn(address, range_at(segment->start, segment->end - segment->start));
}

SELDOM static void segment_begin(enum zone zone, uintptr_t start, uintptr_t end)
{
    space_insert((struct extent *)start, zone, EXTENT_SEGMENT, range_at(start, end - start));
    heap_totals.segments++;
    offer_as_span((struct extent *)start);
}

SELDOM static void segment_end(struct extent *segment)
{
    space_remove(segment);
    heap_totals.segments--;
}

/* `change` is modulo 2^64. */
static void count_segment_bytes(const struct heap *heap, size_t change)
{
    count_backed(change);
    if (heap == &small_heap)
        heap_totals.small_bytes += change;
}

static struct extent *neighbour_at(enum zone zone, uintptr_t address)
{
    struct extent *segment = segment_at(address);

    return segment && segment->zone == zone ? segment : NULL;
}

SELDOM struct block *segment_add(enum zone zone, struct page_range range)
{
    struct heap *heap = heap_of(zone);
    struct extent *left = neighbour_at(zone, range.start - 1),
                  *right = neighbour_at(zone, range.end);
    struct block *from = (struct block *)(range.start + SEGMENT_HEAD);
    struct block *to = block_of((void *)range.end);

    ASSERT((range.start | range.end) % UNIT == 0);
    ASSERT(range_length(range) >= SEGMENT_OVERHEAD + MIN_BLOCK);
    count_segment_bytes(heap, range_length(range));
    if (left && (range.end - left->start > MAX_ROW ||
                 !block_is(heap->key, segment_row(left).fence, BLOCK_FENCE)))
        left = NULL;
    if (right && right->end - (left ? left->start : range.start) <= MAX_ROW) {
        to = segment_row(right).first;
        range.end = right->end;
        segment_end(right);
    } else {
        block_begin(heap->key, to, 0, BLOCK_FENCE);
    }
    if (left) {
        from = segment_row(left).fence;
        space_set_end(left, range.end);
        offer_as_span(left);
    } else {
        block_set_left(from, LEFT_TAKEN);
        segment_begin(zone, range.start, range.end);
    }
    return heap_add(heap, from, to);
}

SELDOM void segments_start_large_heap(struct heap *heap, bool holes_are_readable)
{
    heap->key = LARGE_KEY;
    large_heap = heap;
    heap_totals.holes_are_readable = holes_are_readable;
}

SELDOM void segments_add_region(struct page_range region)
{
    heap_totals.region_bytes += range_length(region);
    for (size_t len; region.start < region.end; region.start += len) {
        len = range_length(region) > MAX_ROW ? floor_to(MAX_ROW / 2, UNIT) : range_length(region);
        segment_add(ZONE_REGIONS, range_at(region.start, len));
    }
}

/* What stays on either side of the pages is nothing, or a block: never a sliver of one unit. */
OUT_OF_LINE struct page_range segment_spare_pages(const struct extent *segment, struct block *block)
{
    uintptr_t from = (uintptr_t)block, to = (uintptr_t)block_right(block);
    bool is_free = block_state(block) == BLOCK_FREE;
    struct page_range pages;

    pages.start = ceil_to(from + HEADER, KMEM_PAGE);
    pages.end = floor_to(to - SEGMENT_HEAD, KMEM_PAGE);
    if (pages.start - HEADER - from == UNIT)
        pages.start += KMEM_PAGE;
    if (to - SEGMENT_HEAD - pages.end == UNIT)
        pages.end -= KMEM_PAGE;
    if (is_free && from == segment->start + SEGMENT_HEAD && segment->start % KMEM_PAGE == 0)
        pages.start = segment->start;
    if (is_free && to == segment->end - HEADER && segment->end % KMEM_PAGE == 0)
        pages.end = segment->end;
    pages.end = greater(pages.start, pages.end);
    return pages;
}

OUT_OF_LINE void segment_cut(struct extent *segment, struct block *block, struct page_range pages)
{
    enum zone zone = segment->zone;
    struct heap *heap = heap_of(zone);
    struct block *after = block_right(block), *fence = block_of((void *)pages.start);
    uintptr_t end = segment->end;

    ASSERT(segment->start <= pages.start && pages.start < pages.end && pages.end <= end);
    if (block_state(block) == BLOCK_FREE)
        heap_take(heap, block, 0, block->units, BLOCK_OWN);
    heap_end_block(heap, block);
    count_segment_bytes(heap, -range_length(pages));
    readable_unlearn((struct page_range){pages.start - HEADER, pages.end});

    if (pages.start == segment->start) {
        segment_end(segment);
    } else {
        space_set_end(segment, pages.start);
        block_seal(heap->key, fence, 0, BLOCK_FENCE);
        if (fence != block) {
            block_set_left(fence, LEFT_TAKEN);
            heap_add(heap, block, fence);
        }
    }
    if (pages.end != end) {
        struct block *first = (struct block *)(pages.end + SEGMENT_HEAD);

        segment_begin(zone, pages.end, end);
        block_set_left(first, LEFT_TAKEN);
        if (first != after)
            heap_add(heap, first, after);
    }
}
