#include "request.h"
#include "../heap/scan.h"

INTERNAL_DATA const struct elastic *elastic;
INTERNAL_DATA bool large_heap_has_grown;

/*
 * A region arrives whole, but the part that has never been used is treated like memory above the
 * break: cached blocks are merged before it is entered. That keeps a long stretch free for longest.
 */
static struct {
    uintptr_t at, end;
} frontier;

SELDOM size_t heap_capacity(void)
{
    return heap_totals.region_bytes + (elastic ? elastic->capacity() : 0);
}

void frontier_add(struct page_range region)
{
    if (region.start == frontier.end) {
        frontier.end = region.end;
    } else if (frontier.at + range_length(region) > frontier.end) {
        frontier.at = region.start;
        frontier.end = region.end;
    }
}

size_t units_before_frontier(const struct block *block)
{
    uintptr_t start = (uintptr_t)block;

    if (start >= frontier.end || (uintptr_t)block_right(block) <= frontier.at)
        return block->units;
    return start < frontier.at ? (frontier.at - start) / UNIT : 0;
}

SELDOM static void *cut_block(struct request *request, struct heap *heap, struct block *block)
{
    size_t lead = request->padding ? heap_lead(block, request->alignment) : 0;
    size_t units = request->units;

    if (lead + units > block->units)
        return NULL;
    if (heap != &small_heap)
        return elastic->cut_large(request, block, lead);
    if (units_before_frontier(block) < lead + units) {
        if (!request->past_frontier)
            return NULL;
        frontier.at = (uintptr_t)block_plus(block, lead + units) + growth_step();
    }
    return block_payload(heap_take(heap, block, lead, units, request->state));
}

void request_init(struct request *request, size_t size, size_t align, unsigned flags,
                  uintptr_t site)
{
    request->units = request->least_units = round_to_class(units_for(size));
    request->alignment.align = greater(align, UNIT);
    request->alignment.skew = 0;
    request->padding = alignment_padding(request->alignment);
    request->flags = flags;
    request->state = BLOCK_USED;
    request->stage = EFFORT_FIRST;
    request->past_frontier = false;
    request->bare = NULL;
    request->cut = cut_block;
    request->site = site;
    request->fresh.start = request->fresh.end = 0;
}

SELDOM void *take_free(struct request *request, struct heap *heap)
{
    for (size_t units = request->least_units;; units += request->padding) {
        struct block *block = heap_fit(heap, lesser(units, MAX_UNITS));
        void *p = block ? request->cut(request, heap, block) : NULL;

        if (p || !block || units == request->least_units + request->padding)
            return p;
    }
}

SELDOM void *take_any_free(struct request *request, struct heap *heap)
{
    struct bin_scan scan;
    struct block *block;
    void *p = NULL;

    scan_begin(&scan, heap, request->least_units);
    for (size_t seen = 1; (block = scan_next(&scan)); seen++) {
        p = request->cut(request, heap, block);
        if (p)
            break;
        if (seen % SCAN_STEP == 0)
            let_others_in();
    }
    scan_end(&scan);
    return p ? p : take_free(request, heap); /* one may have been freed behind the scan */
}
