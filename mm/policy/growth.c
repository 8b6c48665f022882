#include "growth.h"
#include "../supply/pager.h"
#include "../supply/source.h"
#include "idle.h"
#include "release.h"
#include "reserve.h"

size_t growth_capacity(void)
{
    return window_size() ? lesser(pager_memory() - 1, window_size() - 1) + 1 : NO_SIZE / 2;
}

/* Memory passes between the two heaps only by going back, so a heap that cannot do that has one. */
static bool belongs_in_large_heap(size_t units)
{
    size_t reach = source_exists() ? heap_totals.backed : space_top() - window_base();

    if (!is_large(units) || !growth_is_reversible())
        return false;
    /* One small block would pin the whole of a large piece. */
    if (source_exists() && !source_takes_any_page())
        return true;
    return reach + units * UNIT >
           lesser(MOST_SHARED, lesser(growth_capacity(), window_size() / 4) / 4);
}

/* A source takes only whole pieces back, so a block would pin all of a much longer one. */
static bool would_pin_a_piece(const struct request *request, const struct block *block)
{
    return !window_size() && request->stage == EFFORT_FIRST &&
           block->units > request->units + request->units / 4 + request->padding +
                              (source_granule() + growth_step()) / UNIT;
}

void *cut_large_block(struct request *request, struct block *block, size_t lead)
{
    size_t spare = block->units - request->units;

    if (would_pin_a_piece(request, block))
        return NULL;
    /* The large heap grows downward, so what is left belongs below, where more will join it. */
    if (!request->padding && !(request->flags & REQUEST_TO_GROW) && spare >= MIN_UNITS)
        lead = spare;
    return block_payload(heap_take(large_heap, block, lead, request->units, request->state));
}

static size_t bytes_that_surely_fit(const struct request *request)
{
    return (request->least_units + request->padding) * UNIT;
}

/* Only the pages that the block itself will touch, so that alignment costs no frames. */
SELDOM static struct page_range aligned_pages_from(uintptr_t start, const struct request *request)
{
    size_t tags = request->bare ? 0 : SEGMENT_OVERHEAD + MIN_BLOCK;
    size_t before = ceil_to(request->alignment.skew + tags, KMEM_PAGE);
    size_t len = before + ceil_to(request->units * UNIT - request->alignment.skew, KMEM_PAGE);

    return range_at(ceil_to(start + before, request->alignment.align) - before, len);
}

/* New memory that goes unused is idle, though no free will have counted it. */
static void *cut_from_new(struct request *request, enum zone zone, struct block *block)
{
    void *p = request->cut(request, heap_of(zone), block);

    if (zone_is_for_large(zone))
        RACY_WRITE(large_heap_has_grown, true);
    if (!p)
        idle_put_off();
    return p;
}

/* ---- In the window ---- */

/* Backs `len` bytes, or failing that `least`. Returns the free block that they became part of. */
OUT_OF_LINE static struct block *map_segment(enum zone zone, struct page_range *pages, size_t least)
{
    struct extent claim;
    bool mapped;

    space_insert(&claim, zone, EXTENT_CLAIM, *pages);
    mapped = pager_map(&claim, *pages, KMEM_WRITE);
    if (!mapped && range_length(*pages) > least) {
        pages->end = pages->start + least;
        mapped = pager_map(&claim, *pages, KMEM_WRITE);
    }
    space_remove(&claim);
    if (!mapped)
        return NULL;
    idle_after_growth(range_length(*pages));
    return segment_add(zone, *pages);
}

/* The pages that it takes to have `bytes` free at `start`, with a free block that ends there. */
static size_t pages_lacking(enum zone zone, uintptr_t start, size_t bytes)
{
    const struct extent *left = segment_at(start - 1);
    const struct block *tail;

    if (!left || left->zone != zone || start + bytes + 2 * MOST_GROWTH - left->start > MAX_ROW)
        return ceil_to(bytes + SEGMENT_OVERHEAD, KMEM_PAGE);
    tail = heap_left_if_free(heap_of(zone), segment_row(left).fence);
    return ceil_to(bytes - (tail ? lesser(bytes - 1, block_bytes(tail)) : 0), KMEM_PAGE);
}

static struct block *extend(enum zone zone, uintptr_t start, size_t least, struct page_range *pages)
{
    size_t room = space_room_at(start);

    *pages = range_at(start, lesser(greater(least, growth_step()), room));
    return least <= room ? map_segment(zone, pages, least) : NULL;
}

static uintptr_t find_with_headroom(enum zone zone, size_t len)
{
    uintptr_t start =
        zone == ZONE_HIGH
            ? space_find(zone, len + lesser(len, floor_to(window_size() / 64, KMEM_PAGE)))
            : 0;

    return start ? start : space_find(zone, len);
}

uintptr_t find_room_to_grow(size_t len, enum zone *zone)
{
    *zone = belongs_in_large_heap(len / UNIT) ? ZONE_HIGH : ZONE_LOW;
    return find_with_headroom(*zone, len);
}

static struct block *map_aligned(struct request *request, enum zone zone)
{
    size_t len = range_length(aligned_pages_from(0, request));
    uintptr_t gap = space_find(zone, len + request->alignment.align - KMEM_PAGE);

    request->fresh = aligned_pages_from(gap, request);
    return gap ? map_segment(zone, &request->fresh, len) : NULL;
}

static struct block *map_for(struct request *request, enum zone zone, bool alone)
{
    size_t bytes = bytes_that_surely_fit(request), align = request->alignment.align;
    size_t len = ceil_to(bytes + SEGMENT_OVERHEAD, KMEM_PAGE);
    uintptr_t start;

    if (align >= KMEM_PAGE &&
        (request->stage != EFFORT_FIRST || align > (request->bare ? KMEM_PAGE : LARGE_BLOCK)))
        return map_aligned(request, zone);
    start =
        request->flags & REQUEST_TO_GROW ? find_with_headroom(zone, len) : space_find(zone, len);
    if (zone == ZONE_HIGH) {
        request->fresh = range_at(start, len);
        return start ? map_segment(zone, &request->fresh, len) : NULL;
    }
    start = start ? start : space_top();
    return extend(zone, start, alone ? len : pages_lacking(zone, start, bytes), &request->fresh);
}

/* Others may take the free block that the new pages were to join. In the end they stand alone. */
static void *take_from_window(struct request *request, enum zone zone)
{
    for (int tries = 0;; tries++) {
        struct block *block = map_for(request, zone, tries == 2);
        void *p = block ? cut_from_new(request, zone, block) : NULL;

        if (p || !block || tries == 2)
            return p;
    }
}

/* ---- From a source ---- */

SELDOM static struct page_range keep_aligned_pages(struct page_range piece,
                                                   const struct request *request)
{
    struct page_range kept = aligned_pages_from(piece.start, request);

    ASSERT(kept.end <= piece.end);
    if (kept.start > piece.start)
        source_give(range_at(piece.start, kept.start - piece.start));
    if (kept.end < piece.end)
        source_give(range_at(kept.end, piece.end - kept.end));
    return kept;
}

OUT_OF_LINE static void *take_from_source(struct request *request, enum zone zone)
{
    size_t least = bytes_that_surely_fit(request) + SEGMENT_OVERHEAD, wanted = growth_step();
    struct page_range piece;

    /* No block lies across two pieces, so a piece should hold many. */
    if (!source_takes_any_page() && !is_large(request->units))
        wanted = greater(lesser(greater(held_bytes() / 32, 8 * least), MOST_GROWTH), LEAST_PIECE) -
                 SEGMENT_OVERHEAD;
    for (wanted = greater(wanted, least);; wanted = greater(wanted / 4, least)) {
        piece = source_take(wanted);
        if (range_length(piece) || wanted == least)
            break;
    }
    if (!range_length(piece))
        return NULL;
    if (source_takes_any_page() && request->alignment.align > KMEM_PAGE)
        piece = keep_aligned_pages(piece, request);
    idle_after_growth(range_length(piece));
    return cut_from_new(request, zone, segment_add(zone, piece));
}

/* ---- From either ---- */

HOT_INLINE void *take_new_memory(struct request *request)
{
    bool large = belongs_in_large_heap(request->units);
    void *p = NULL;

    request->past_frontier = true;
    if (source_exists())
        p = take_from_source(request, large ? ZONE_LARGE_SOURCE : ZONE_SOURCE);
    /* Beside a source, the window is a last resort: addresses there serve only once. */
    if (!p && window_size() && (!source_exists() || request->stage != EFFORT_FIRST))
        p = take_from_window(request, large ? ZONE_HIGH : ZONE_LOW);
    if (!p && window_size() && request->stage == EFFORT_LAST)
        p = take_from_window(request, large ? ZONE_LOW : ZONE_HIGH);
    if (!p)
        request->fresh.end = request->fresh.start;
    return p;
}

void *grow_and_take(struct request *request)
{
    bool in_hook = flights_are_under_way() && callout_depth();
    void *p = in_hook ? reserve_take(request) : NULL;

    if (p)
        return p;
    idle_before_growth(request->units * UNIT);
    p = take_new_memory(request);
    if (p && !in_hook && reserve_is_short())
        reserve_refill(take_new_memory);
    return p;
}

/* The segment, if the block, or a free one after it, is its last. */
static const struct extent *segment_ending_with(const struct heap *heap, struct block *block)
{
    struct block *end = block_right(block);

    if (block_is(heap->key, end, BLOCK_FREE))
        end = block_right(end);
    return block_is(heap->key, end, BLOCK_FENCE) && in_window((uintptr_t)end)
               ? segment_at((uintptr_t)end)
               : NULL;
}

/* A copy costs less than new memory, if there is old memory to take it. */
static bool is_better_moved(const struct block *block, size_t units)
{
    return belongs_in_large_heap(units) ||
           (block_bytes(block) < LEAST_REMAP && heap_fit(&small_heap, units));
}

bool grow_after(struct heap *heap, struct block *block, size_t units, bool at_any_price)
{
    size_t bytes = (units - block->units) * UNIT;
    const struct extent *segment;
    const struct block *room;
    struct page_range pages;

    if (!segment_ending_with(heap, block) || units * UNIT > heap_capacity() ||
        (heap == &small_heap && !at_any_price && is_better_moved(block, units)))
        return false;
    idle_before_growth(bytes);
    segment = segment_ending_with(heap, block);
    room = segment ? extend(segment->zone, segment->end,
                            pages_lacking(segment->zone, segment->end, bytes), &pages)
                   : NULL;
    if (room && (room != block_right(block) || block_bytes(room) < bytes))
        idle_put_off(); /* another task came between */
    return room;
}
