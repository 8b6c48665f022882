#include "bare.h"

INTERNAL_DATA struct bare_totals bare_totals;

static struct bare *cached_bare[BARE_CACHE_PAGES]; /* by pages, less one */

static size_t with_record(const struct bare *bare)
{
    return bare_length(bare) + block_bytes(block_of(bare));
}

static struct bare *uncache(struct bare **top)
{
    struct bare *bare = *top;

    *top = bare->next;
    bare_totals.cached_bytes -= with_record(bare);
    bare->state = BARE_USED;
    return bare;
}

struct bare *bare_take_cached(size_t len, size_t align)
{
    struct bare **top = &cached_bare[(len / KMEM_PAGE - 1) % BARE_CACHE_PAGES];

    ASSERT_LOCKED();
    return *top && bare_length(*top) == len && !((*top)->extent.start & (align - 1)) ? uncache(top)
                                                                                     : NULL;
}

struct bare *bare_at(uintptr_t address, enum bare_state state)
{
    struct bare *bare = (struct bare *)space_at(address);

    return bare && bare->extent.kind == EXTENT_BARE && bare->extent.start == address &&
                   bare->state == state
               ? bare
               : NULL;
}

static struct block *return_pages(enum zone zone, struct page_range pages)
{
    count_backed(-range_length(pages));
    return segment_add(zone, pages);
}

static struct block *cut_tail(struct bare *bare, size_t len)
{
    struct page_range tail = range_at(bare->extent.start + len, bare_length(bare) - len);

    space_set_end(&bare->extent, tail.start);
    return return_pages(bare->extent.zone, tail);
}

/* The record goes first, since it may be a neighbour of the pages. */
OUT_OF_LINE static struct block *dissolve(struct bare *bare)
{
    struct page_range pages = range_at(bare->extent.start, bare_length(bare));
    enum zone zone = bare->extent.zone;

    space_remove(&bare->extent);
    readable_count_bare(NO_SIZE);
    own_free(bare);
    return return_pages(zone, pages);
}

static struct block *free_pages(struct bare *bare, size_t len_to_keep)
{
    size_t slot = bare_length(bare) / KMEM_PAGE - 1;

    ASSERT_LOCKED();
    if (len_to_keep)
        return cut_tail(bare, len_to_keep);
    if (slot >= BARE_CACHE_PAGES)
        return dissolve(bare);
    bare->state = BARE_CACHED;
    bare->next = cached_bare[slot];
    cached_bare[slot] = bare;
    bare_totals.cached_bytes += with_record(bare);
    return NULL;
}

static void merge_cached(void)
{
    struct bare **top = &cached_bare[BARE_CACHE_PAGES - 1];

    while (!*top)
        top--;
    dissolve(uncache(top));
}

/* From the top of the block, so that the next one can lie beside it with no segment between. */
static void *cut_bare(struct request *request, struct heap *heap, struct block *block)
{
    struct extent *segment = segment_at((uintptr_t)block);
    struct page_range spare = segment_spare_pages(segment, block);
    size_t len = request->units * UNIT;
    struct page_range pages = range_at(floor_to(spare.end - len, request->alignment.align), len);
    enum zone zone = segment->zone;

    (void)heap;
    if (range_length(spare) < len || pages.start < spare.start)
        return NULL;
    segment_cut(segment, block, pages);
    space_insert(request->bare, zone, EXTENT_BARE, pages);
    count_backed(len);
    readable_count_bare(1);
    bare_totals.free = free_pages;
    bare_totals.merge_one = merge_cached;
    return (void *)pages.start;
}

void bare_request(struct request *request, size_t len, struct bare *record)
{
    request->units = len / UNIT;
    request->least_units = (len - SEGMENT_OVERHEAD) / UNIT;
    request->padding = (request->alignment.align + 2 * (SEGMENT_OVERHEAD + MIN_BLOCK)) / UNIT;
    request->bare = &record->extent;
    request->cut = cut_bare;
}
