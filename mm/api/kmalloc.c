/* The allocation calls. Each tries for a hit, and leaves the rest to a function out of line. */
#include "../debug/debug.h"
#include "../policy/resize.h"
#include "../policy/roomy.h"
#include "../port/text.h"

#define SHORT_COPY 9 /* units, up to which a loop here beats a call */

HOT_INLINE void *allocate_quickly(size_t size)
{
    return !KMEM_DEBUG && passes_gate(size) ? alloc_exact_hit(size) : NULL;
}

OUT_OF_LINE static void *allocate_slowly(size_t size, unsigned flags, uintptr_t site)
{
    const struct sampler *sampler = active_sampler();

    if (sampler)
        return sampler->alloc(size, UNIT, flags, site);
    return KMEM_DEBUG ? debug_alloc(size, UNIT, flags, NULL, site) : alloc_plain(size, flags, site);
}

HOT_INLINE void *allocate_zeroed(size_t size, uintptr_t site)
{
    size_t units = units_for(size);
    void *p = !KMEM_DEBUG && passes_gate(size) ? alloc_if_cached(units, units) : NULL;

    if (RARELY(!p))
        return allocate_slowly(size, KMEM_ZERO, site);
    fill_bytes(p, 0, ceil_to(size, sizeof(uint64_t)));
    return p;
}

OUT_OF_LINE static void *allocate_aligned(size_t size, size_t align, unsigned flags, uintptr_t site)
{
    const struct sampler *sampler = active_sampler();

    if (!one_bit_set(align) || size > KMEM_MAX_SIZE || align > KMEM_MAX_SIZE)
        return NULL;
    if (KMEM_DEBUG)
        return debug_alloc(size, align, flags, NULL, site);
    return sampler ? sampler->alloc(size, align, flags, site) : alloc_any(size, align, flags, site);
}

HOT_INLINE bool release_quickly(void *p)
{
    return !KMEM_DEBUG && has_known_header(p) && free_hit(block_of(p));
}

HOT_INLINE void release_slowly(void *p, uintptr_t site)
{
    if (KMEM_DEBUG)
        debug_free(p, NULL, site);
    else
        free_slowly(p, site);
}

SELDOM static size_t look_up_size(const void *p, uintptr_t site)
{
    struct live_block live;

    if (is_surely_small_and_live(p))
        return block_usable(block_of(p));
    if (!lock_if_live(p, &live, site))
        return NO_SIZE;
    drop_lock();
    return live_usable(&live);
}

/* The usable size, or NO_SIZE after reporting that `p` is not a live block. */
HOT_INLINE size_t checked_size(const void *p, uintptr_t site)
{
    if (KMEM_DEBUG)
        return debug_size(p, site);
    return header_is_in_span(p) && block_is(SMALL_KEY, block_of(p), BLOCK_USED)
               ? block_usable(block_of(p))
               : look_up_size(p, site);
}

/* A block may have one unit more than its class, if that was too little to split off. */
HOT_INLINE bool is_right_size(const void *p, size_t usable, size_t size)
{
    if (KMEM_DEBUG || size > usable)
        return size == usable;
    if (usable % UNIT == 0) /* it is bare */
        return ceil_to(greater(size, 1), KMEM_PAGE) == usable;
    return round_to_class(units_for(size)) * UNIT + UNIT - HEADER >= usable ||
           roomy_could_be(p, usable, size);
}

/* A stub of a large block would break the large heap up, as any small block would. */
HOT_INLINE bool should_leave_large_heap(const struct live_block *live, size_t size)
{
    return live->heap != &small_heap && size <= EXACT_MAX_SIZE;
}

/*
 * Tries those ways to do without a second block, if `p` may stay where it is at all. `*usable` is
 * what it had, or NO_SIZE if it has been reported.
 */
SELDOM static void *resize_block(void *p, size_t size, unsigned ways, size_t *usable,
                                 uintptr_t site)
{
    struct live_block live;

    if (KMEM_DEBUG) {
        *usable = debug_size(p, site);
        return *usable != NO_SIZE && ways && debug_resize(p, size, ways & AT_ANY_PRICE, site)
                   ? p
                   : NULL;
    }
    *usable = NO_SIZE;
    if (!lock_if_live(p, &live, site))
        return NULL;
    *usable = live_usable(&live);
    if ((ways & AT_ANY_PRICE) || (ways && !should_leave_large_heap(&live, size)))
        return active_sampler() ? upcalls.sampler->count_resize(&live, size, ways, site)
                                : unlock_and_resize(&live, size, ways, site);
    drop_lock();
    return NULL;
}

OUT_OF_LINE static void *move_to(void *to, void *p, size_t len, uintptr_t site)
{
    copy_bytes(to, p, len);
    if (KMEM_DEBUG)
        debug_note_move(to, p);
    release_slowly(p, site);
    return to;
}

HOT_INLINE unsigned ways_to_resize(const void *p, size_t align)
{
    if ((uintptr_t)p & (align - 1))
        return 0;
    return IN_PLACE | (align <= KMEM_PAGE ? BY_MOVING_PAGES : 0U) |
           (align <= UNIT ? BY_SLIDING : 0U);
}

HOT_INLINE bool growth_is_made_to_fail(const void *p, size_t size)
{
    const struct record *record = KMEM_DEBUG ? debug_record(p) : NULL;

    return record && size > record_size(record) && debug_should_fail();
}

/* Inline, so that a kernel that never asks for alignment links none of what that takes. */
HOT_INLINE void *reallocate(void *p, size_t size, size_t align, uintptr_t site)
{
    unsigned ways = ways_to_resize(p, align), flags = 0;
    size_t usable = 0;
    void *moved;

    if (p && !size) {
        release_slowly(p, site);
        return NULL;
    }
    if (size > KMEM_MAX_SIZE || !one_bit_set(align) || (p && growth_is_made_to_fail(p, size)))
        return NULL;
    if (p) {
        moved = resize_block(p, size, ways, &usable, site);
        if (moved || usable == NO_SIZE)
            return moved;
        flags = KMEM_DEBUG      ? DEBUG_FOR_MOVE
                : size > usable ? REQUEST_TO_GROW
                : ways          ? KMEM_NO_GROW
                                : 0;
    }
    moved = align <= UNIT ? allocate_slowly(size, flags, site)
                          : allocate_aligned(size, align, flags, site);
    if (!p)
        return moved;
    if (moved)
        return move_to(moved, p, lesser(usable, size), site);
    /* Reclaim has run by now, and may have freed a neighbour or some frames. */
    return ways ? resize_block(p, size, ways | AT_ANY_PRICE, &usable, site) : NULL;
}

SELDOM static void *reallocate_unaligned(void *p, size_t size, uintptr_t site)
{
    return reallocate(p, size, UNIT, site);
}

/* Copies the payload of a block of that many units. */
HOT_INLINE void copy_short(any_word *to, const any_word *from, size_t units)
{
    /* Volatile, or the compiler would turn this into a call to memcpy. */
    *to = *from;
    for (size_t word = 2 * units - 2; word; word -= 2) {
        ((volatile any_word *)to)[word] = from[word];
        ((volatile any_word *)to)[word - 1] = from[word - 1];
    }
}

/* An allocation, a short copy and a free, as one hit. */
HOT_INLINE void *trade_places(struct block *block, size_t units)
{
    size_t had = block->units;
    lock_token token;
    struct cpu_cache *cache = hit_begin(&token);
    struct cached *to = USUALLY(cache) ? cache->head[units] : NULL;

    if (RARELY(!to || !is_fit_to_take(to) || !has_room(&cache->allowance, had, 1))) {
        hit_end(token);
        return NULL;
    }
    list_pop(cache, &cache->head[units], units + ONE_CALL, 1);
    block_set_state(block_of(to), BLOCK_USED);
    copy_short((any_word *)to, block_payload(block), had);
    list_push(cache, had, block_payload(block), had, 1);
    block_set_state(block, BLOCK_CACHED);
    hit_end(token);
    return to;
}

/* Shrinking, and growing a long block into a free neighbour, are done in place. */
HOT_INLINE void *move_to_cached(struct block *block, size_t units, uintptr_t site)
{
    void *to;

    if (units < block->units)
        return NULL;
    if (block->units <= SHORT_COPY)
        return trade_places(block, units);
    to = block_state(block_right(block)) == BLOCK_FREE ? NULL : alloc_if_cached(units, units);
    return to ? move_to(to, block_payload(block), block_usable(block), site) : NULL;
}

/* `p` is a live block of the small heap. This tries first what can be done without the lock. */
OUT_OF_LINE static void *reallocate_small(void *p, size_t size, uintptr_t site)
{
    const struct roomy_calls *roomy = roomy_if_rounding();
    void *moved = NULL;

    if (RARELY(roomy) && !active_sampler())
        moved = roomy->resize(p, size, site);
    else if (passes_gate(size))
        moved = move_to_cached(block_of(p), units_for(size), site);
    return USUALLY(moved) ? moved : reallocate_unaligned(p, size, site);
}

OUT_OF_LINE static void *reallocate_other(void *p, size_t size, uintptr_t site)
{
    size_t units = units_for(size);
    void *hit = !KMEM_DEBUG && !p && passes_gate(size) ? alloc_if_cached(units, units) : NULL;

    return hit ? hit : reallocate_unaligned(p, size, site);
}

/* NO_SIZE, which no call accepts, if it overflows. */
HOT_INLINE size_t array_size(size_t count, size_t size)
{
    size_t total;

    return __builtin_mul_overflow(count, size, &total) ? NO_SIZE : total;
}

void *KMEM_NAME(kmalloc)(size_t size)
{
    void *p = allocate_quickly(size);
    const struct sampler *sampler;

    if (USUALLY(p))
        return p;
    if (KMEM_DEBUG)
        return allocate_slowly(size, 0, CALL_SITE);
    sampler = active_sampler();
    return sampler ? sampler->alloc_plainly(size, CALL_SITE) : alloc_after_miss(size, CALL_SITE);
}

void KMEM_NAME(kfree)(void *p)
{
    if (!release_quickly(p))
        release_slowly(p, CALL_SITE);
}

void *KMEM_NAME(kzalloc)(size_t size)
{
    return allocate_zeroed(size, CALL_SITE);
}

void *KMEM_NAME(kcalloc)(size_t count, size_t size)
{
    return allocate_zeroed(array_size(count, size), CALL_SITE);
}

void *KMEM_NAME(kmalloc_aligned)(size_t size, size_t align)
{
    return allocate_aligned(size, align, 0, CALL_SITE);
}

void *kmem_alloc(size_t size, size_t align, unsigned flags)
{
    if (flags & ~(unsigned)(KMEM_ZERO | KMEM_NO_GROW))
        return NULL;
    return allocate_aligned(size, align, flags, CALL_SITE);
}

char *KMEM_NAME(kstrdup)(const char *s)
{
    size_t size = s ? text_length(s) + 1 : NO_SIZE;
    char *copy = allocate_slowly(size, 0, CALL_SITE);

    if (copy)
        copy_bytes(copy, s, size);
    return copy;
}

void *KMEM_NAME(krealloc)(void *p, size_t size)
{
    if (KMEM_DEBUG || RARELY(size - 1 >= MOST_COARSE_SIZE) || RARELY(!is_surely_small_and_live(p)))
        return reallocate_other(p, size, CALL_SITE);
    if (block_of(p)->units - units_for(size) <= 1 && passes_gate(0))
        return p;
    return reallocate_small(p, size, CALL_SITE);
}

void *KMEM_NAME(krealloc_aligned)(void *p, size_t size, size_t align)
{
    return reallocate(p, size, align, CALL_SITE);
}

void *kmem_realloc_array(void *p, size_t count, size_t size)
{
    return reallocate_unaligned(p, array_size(count, size), CALL_SITE);
}

bool kmem_resize(void *p, size_t size)
{
    size_t usable;

    return p && size <= KMEM_MAX_SIZE &&
           resize_block(p, size, IN_PLACE | AT_ANY_PRICE, &usable, CALL_SITE);
}

SELDOM static void report_wrong_size(void *p, size_t usable, uintptr_t site)
{
    struct kmem_report report;

    report_begin(&report, KMEM_WRONG_SIZE, (uintptr_t)p, "a sized free was given another size");
    report.block = p;
    report.size = usable;
    if (KMEM_DEBUG)
        describe_record(&report, debug_record(p));
    report_send(&report, site);
}

OUT_OF_LINE static void release_sized(void *p, size_t size, uintptr_t site)
{
    size_t usable = p ? checked_size(p, site) : NO_SIZE;

    if (usable != NO_SIZE && is_right_size(p, usable, size))
        release_slowly(p, site);
    else if (usable != NO_SIZE)
        report_wrong_size(p, usable, site);
}

void kmem_free_sized(void *p, size_t size)
{
    if (KMEM_DEBUG || RARELY(size > EXACT_MAX_SIZE) || !has_known_header(p) ||
        RARELY(block_of(p)->units - units_for(size) > 1) || RARELY(!free_hit(block_of(p))))
        release_sized(p, size, CALL_SITE);
}

size_t KMEM_NAME(ksize)(const void *p)
{
    size_t usable = p ? checked_size(p, CALL_SITE) : 0;

    return usable == NO_SIZE ? 0 : usable;
}

size_t kmem_round_size(size_t size)
{
    if (size > KMEM_MAX_SIZE)
        return 0;
    return KMEM_DEBUG ? size : round_to_class(units_for(size)) * UNIT - HEADER;
}
