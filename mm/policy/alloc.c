#include "alloc.h"
#include "../supply/pager.h"
#include "damage.h"
#include "haste.h"
#include "idle.h"

/* Tags that growth may have left at either end of the pages that it mapped. */
#define GROWTH_TAGS (SEGMENT_HEAD + sizeof(struct free_block))

/* The units of the last request that was too large for a list, or 0. */
static size_t last_large_request;

/* ---- One attempt, with the lock ---- */

/* The bins round a request up. Before failing, look at each block that might just do. */
SELDOM static void *take_whatever_fits(struct request *request)
{
    void *p;

    merge_all();
    p = take_any_free(request, &small_heap);
    /* A small block would break the large heap up, so that waits until nothing else will do. */
    if (!p && large_heap && (is_large(request->units) || request->stage == EFFORT_LAST))
        p = take_any_free(request, large_heap);
    return p;
}

static void *take_at_once(struct request *request)
{
    void *p = large_heap && is_large(request->units) ? take_free(request, large_heap) : NULL;

    return p || (request->flags & REQUEST_MERGE_FIRST) ? p : take_free(request, &small_heap);
}

static bool may_grow(const struct request *request)
{
    return !(request->flags & KMEM_NO_GROW);
}

SELDOM static int take_with_effort(struct request *request, enum effort_stage stage)
{
    void *p;

    request->stage = may_grow(request) ? stage : EFFORT_LAST;
    if (request->units * UNIT > heap_capacity())
        return KMEM_ERR_TOO_LARGE;
    p = take_by_merging(request);
    request->past_frontier = true;
    if (!p)
        p = take_free(request, &small_heap);
    if (!p && may_grow(request) && elastic)
        p = elastic->grow(request);
    if (!p && request->stage != EFFORT_FIRST)
        p = take_whatever_fits(request);
    request->result = p;
    if (p || (request->flags & REQUEST_ROOMY))
        return p ? KMEM_OK : KMEM_ERR_BUSY;
    return may_grow(request) ? KMEM_ERR_NO_MEMORY : KMEM_ERR_TOO_SMALL;
}

SELDOM int attempt_request(void *job, enum effort_stage stage)
{
    struct request *request = job;
    int error;

    take_lock();
    allowances_rest(false);
    haste_count_miss(1);
    request->result = take_at_once(request);
    error = request->result ? KMEM_OK : take_with_effort(request, stage);
    unlock_and_report(request->site);
    return error;
}

OUT_OF_LINE static void *zeroed(void *p, size_t size)
{
    fill_bytes(p, 0, size);
    return p;
}

/* Pages that came zeroed from the host are left untouched. */
SELDOM static void *zero_if_asked(const struct request *request)
{
    char *p = request->result;
    uintptr_t start = (uintptr_t)p,
              end = start + request->units * UNIT - (request->bare ? 0 : HEADER);
    uintptr_t clean = greater(start, request->fresh.start + GROWTH_TAGS);
    uintptr_t clean_end = lesser(end, greater(request->fresh.end, GROWTH_TAGS) - GROWTH_TAGS);

    if (!p || !(request->flags & KMEM_ZERO))
        return p;
    if (!pager_always_zeroes() || clean >= clean_end)
        clean = clean_end = end;
    fill_bytes(p, 0, clean - start);
    fill_bytes((void *)clean_end, 0, end - clean_end);
    return p;
}

SELDOM static void *alloc_unlisted(size_t size, size_t align, unsigned flags, uintptr_t site)
{
    struct request request;

    request_init(&request, size, align, flags, site);
    alloc_slowly(&request);
    return zero_if_asked(&request);
}

/* ---- Misses of a list ---- */

/* Cuts the tail of a block that is in use into cached ones, with the lowest first on the list. */
static void cache_batch(struct cpu_cache *cache, struct block *block, size_t units, size_t count)
{
    struct block *piece = block_right(block);
    size_t kept = block->units - count * units;
    struct cached *head = NULL;

    block_seal(SMALL_KEY, block, kept, BLOCK_USED);
    while (piece != block_plus(block, kept)) {
        piece = (struct block *)((uintptr_t)piece - units * UNIT);
        block_begin(SMALL_KEY, piece, units, BLOCK_CACHED);
        cached_link(block_payload(piece), head);
        head = block_payload(piece);
    }
    list_replace(cache, units, head, (int64_t)count);
}

/* Small blocks spoil a free one that the next large request could use. So merge first. */
static bool is_worth_sparing(const struct cpu_cache *cache, const struct block *block)
{
    return last_large_request - 1 < block->units && block != small_heap.remainder &&
           share_to_merge(cache) < GROWTH_SHARE;
}

/*
 * Carves a block, and with it the next few requests' if they are small beside the heap. That
 * spreads the cost of a miss, and keeps one CPU's blocks off another's cache lines. Under
 * KMEM_DEBUG the lists hold only blocks that were freed, and so are poisoned.
 */
SELDOM static struct block *carve(struct cpu_cache *cache, size_t units)
{
    struct block *block = heap_fit(&small_heap, units);
    size_t room, batch, count = 1;

    if (RARELY(units > CLASS_UNITS))
        last_large_request = units;
    if (!block || (room = units_before_frontier(block)) < units ||
        (units <= CLASS_UNITS && is_worth_sparing(cache, block)))
        return NULL;
    batch = lesser(lesser(held_or_grown_bytes() / 256, MOST_BATCH) / UNIT, room);
    if (!KMEM_DEBUG && batch >= 2 * units) {
        count = (uint32_t)batch / (uint32_t)units; /* NOLINT(*DivideZero): at least MIN_UNITS */
        if (RATIONS_PAGES && cache->allowance.ration)
            count = lesser(count, cache->allowance.ration / 2);
        if (!lists_find_room(cache, batch, count))
            count = 1;
    }
    block = heap_take(&small_heap, block, 0, count * units, BLOCK_USED);
    if (count > 1)
        cache_batch(cache, block, units, count - 1);
    haste_count_miss(count);
    return block;
}

/* `list` may be 0, which is always empty. */
OUT_OF_LINE static void *refill_or_carve(size_t units, size_t list, unsigned flags, uintptr_t site)
{
    lock_token token;
    struct cpu_cache *cache;
    struct cached *item;
    struct block *block;

    take_lock();
    cache = cache_enter(&token);
    item = list_take(cache, list);
    block = item ? block_of(item) : carve(cache, units);
    if (block)
        block_set_state(block, BLOCK_USED);
    cache_leave(&token);
    unlock_and_report(site);
    if (!block)
        return alloc_unlisted(units * UNIT - HEADER, UNIT, flags | REQUEST_MERGE_FIRST, site);
    return RARELY(flags & KMEM_ZERO) ? zeroed(block_payload(block), units * UNIT - HEADER)
                                     : block_payload(block);
}

/* A cached block that happens to be aligned, from the depot if this CPU has none. */
static void *refill_aligned(size_t list, size_t align, uintptr_t site)
{
    lock_token token;
    struct cpu_cache *cache;
    struct cached *item = NULL;

    take_lock();
    cache = cache_enter(&token);
    if (!cache->head[list] && depot_top(list) && !((uintptr_t)depot_top(list) & (align - 1)))
        item = list_take(cache, list);
    if (item)
        block_set_state(block_of(item), BLOCK_USED);
    cache_leave(&token);
    unlock_and_report(site);
    return item;
}

/* ---- The ways in ---- */

OUT_OF_LINE void *alloc_if_cached(size_t list, size_t units)
{
    return alloc_hit(list, units, 0);
}

/* The large heap, once it has memory, comes first for those that belong there. */
HOT_INLINE bool may_carve(size_t units)
{
    return !is_large(units) || (units <= MAX_UNITS && !RACY_READ(large_heap_has_grown));
}

SELDOM void *alloc_listed(size_t units, size_t list, unsigned flags, uintptr_t site)
{
    void *p = list ? alloc_if_cached(list, units) : NULL;

    if (p)
        return flags & KMEM_ZERO ? zeroed(p, units * UNIT - HEADER) : p;
    return list || may_carve(units) ? refill_or_carve(units, list, flags, site)
                                    : alloc_unlisted(units * UNIT - HEADER, UNIT, flags, site);
}

OUT_OF_LINE void *alloc_exact(size_t size, unsigned flags, uintptr_t site)
{
    size_t units = round_to_class(units_for(size));

    return size <= KMEM_MAX_SIZE ? alloc_listed(units, list_for(units), flags, site) : NULL;
}

OUT_OF_LINE void *alloc_plain(size_t size, unsigned flags, uintptr_t site)
{
    const struct roomy_calls *roomy = roomy_if_rounding();

    return roomy ? roomy->plain(size, flags, site) : alloc_exact(size, flags, site);
}

OUT_OF_LINE void *alloc_after_miss(size_t size, uintptr_t site)
{
    const struct roomy_calls *roomy = roomy_if_rounding();

    if (passes_gate(size))
        return refill_or_carve(units_for(size), units_for(size), 0, site);
    return roomy ? roomy->plain(size, 0, site) : alloc_exact(size, 0, site);
}

OUT_OF_LINE void *alloc_listed_aligned(size_t units, size_t align, size_t new_align, unsigned flags,
                                       uintptr_t site)
{
    size_t list = list_for(units), size = units * UNIT - HEADER;
    void *p = list ? alloc_hit(list, units, align - 1) : NULL;

    if (!p && list)
        p = refill_aligned(list, align, site);
    if (!p)
        return alloc_unlisted(size, new_align, flags, site);
    return flags & KMEM_ZERO ? zeroed(p, size) : p;
}

OUT_OF_LINE void *alloc_aligned(size_t size, size_t align, unsigned flags, uintptr_t site)
{
    const struct roomy_calls *roomy = roomy_if_rounding();
    void *p = roomy ? roomy->aligned(size, align, flags, site) : NULL;

    return p ? p : alloc_listed_aligned(round_to_class(units_for(size)), align, align, flags, site);
}

OUT_OF_LINE void *alloc_own(size_t size, size_t align, unsigned flags, uintptr_t site)
{
    struct request request;

    request_init(&request, size, align, flags, site);
    request.units = request.least_units = units_for(size);
    request.state = BLOCK_OWN;
    return size <= KMEM_MAX_SIZE ? alloc_slowly(&request) : NULL;
}

OUT_OF_LINE static void *alloc_pages_for(struct bare *bare, size_t len, size_t align,
                                         unsigned flags, uintptr_t site)
{
    struct request request;

    request_init(&request, len, align, flags, site);
    bare_request(&request, len, bare);
    if (alloc_slowly(&request))
        return zero_if_asked(&request);
    take_lock();
    own_free(bare);
    unlock_and_report(site);
    return NULL;
}

/* The two requests are not on the stack at once. */
OUT_OF_LINE static void *alloc_new_bare(size_t len, size_t align, unsigned flags,
                                        enum bare_state state, uintptr_t site)
{
    struct bare *bare = alloc_own(sizeof *bare, UNIT, flags, site);

    if (!bare)
        return NULL;
    bare->state = state;
    return alloc_pages_for(bare, len, align, flags, site);
}

void *alloc_bare(size_t len, size_t align, unsigned flags, enum bare_state state, uintptr_t site)
{
    struct bare *bare;
    void *p = NULL;

    take_lock_inline();
    bare = bare_take_cached(len, align);
    if (bare) {
        bare->state = state;
        p = (void *)bare->extent.start;
    }
    drop_lock_inline();
    if (p && (flags & KMEM_ZERO))
        fill_bytes(p, 0, len);
    return p ? p : alloc_new_bare(len, align, flags, state, site);
}
