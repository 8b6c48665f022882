/* The allocation calls. Each tries for a hit, and leaves the rest to a function out of line. */
#include "../debug/debug.h"
#include "../heap/resize.h"
#include "../port/text.h"

/* Tags that growth may have left at either end of the pages that it mapped. */
#define GROWTH_TAGS (SEGMENT_HEAD + sizeof(struct free_block))

HOT_INLINE void *allocate_quickly(size_t size)
{
    return !KMEM_DEBUG && USUALLY(size <= QUICK_MAX_SIZE) ? alloc_hit(units_for(size), 0) : NULL;
}

/* Pages that came zeroed from the host are left untouched. */
static void zero_unless_fresh(void *p, size_t size, struct page_range fresh)
{
    uintptr_t start = (uintptr_t)p, end = start + size;
    uintptr_t clean = greater(start, fresh.start + GROWTH_TAGS);
    uintptr_t clean_end = lesser(end, greater(fresh.end, GROWTH_TAGS) - GROWTH_TAGS);

    if (!pager.hooks.zeroed || clean >= clean_end)
        clean = clean_end = end;
    fill_bytes(p, 0, clean - start);
    fill_bytes((void *)clean_end, 0, end - clean_end);
}

OUT_OF_LINE static void *allocate_specially(size_t size, size_t align, unsigned flags,
                                            uintptr_t site)
{
    struct request request;
    void *p = NULL;

    if (!one_bit_set(align) || size > KMEM_MAX_SIZE || align > KMEM_MAX_SIZE)
        return NULL;
    if (KMEM_DEBUG)
        return debug_alloc(size, align, flags, NULL, site);
    request_init(&request, size, align, flags);
    if (size <= QUICK_MAX_SIZE)
        p = alloc_hit(request.units, align - 1);
    if (!p && size <= QUICK_MAX_SIZE && align <= UNIT)
        p = alloc_miss(size, flags, site);
    else if (!p && (size > QUICK_MAX_SIZE || !(p = alloc_from_depot(&request, site))))
        p = alloc_slowly(&request, site);
    if (p && (flags & KMEM_ZERO))
        zero_unless_fresh(p, size, request.fresh);
    return p;
}

HOT_INLINE void *allocate_zeroed(size_t size, uintptr_t site)
{
    void *p = allocate_quickly(size);

    if (RARELY(!p))
        return allocate_specially(size, UNIT, KMEM_ZERO, site);
    fill_bytes(p, 0, ceil_to(size, sizeof(uint64_t)));
    return p;
}

OUT_OF_LINE static void release_slowly(void *p, uintptr_t site)
{
    if (!p)
        return;
    if (KMEM_DEBUG)
        debug_free(p, NULL, site);
    else if (RARELY(!is_live(p)))
        report_pointer(p, HEADER, site);
    else
        free_miss(block_of(p), site);
}

/* The header of a pointer that is aligned lies within one page. */
HOT_INLINE bool surely_readable(const void *p)
{
    return USUALLY(in_common_span(p)) ||
           ((uintptr_t)p % UNIT == 0 && in_known_group((uintptr_t)p - HEADER));
}

HOT_INLINE bool release_quickly(void *p)
{
    return !KMEM_DEBUG && surely_readable(p) && USUALLY(free_hit(block_of(p)));
}

/* The usable size, or SIZE_MAX after reporting that `p` is not a live block. */
HOT_INLINE size_t checked_size(const void *p, uintptr_t site)
{
    if (KMEM_DEBUG)
        return debug_size(p, site);
    if (USUALLY(is_live(p)))
        return block_usable(block_of(p));
    report_pointer(p, HEADER, site);
    return SIZE_MAX;
}

/* A block may have one unit more than was asked for, if that was too little to split off. */
HOT_INLINE bool is_right_size(size_t usable, size_t size)
{
    return size <= usable && (KMEM_DEBUG ? size : units_for(size) * UNIT + UNIT - HEADER) >= usable;
}

static bool resize(void *p, size_t usable, size_t size, uintptr_t site)
{
    if (KMEM_DEBUG)
        return debug_resize(p, size, site);
    return is_right_size(usable, size) || resize_in_place(block_of(p), units_for(size), site);
}

static void *grow_without_copy(void *p, size_t usable, size_t size, size_t align, uintptr_t site)
{
    void *moved = NULL;

    if (resize(p, usable, size, site))
        return p;
    if (!KMEM_DEBUG && usable >= REMAP_MIN && align <= KMEM_PAGE)
        moved = resize_by_remapping(block_of(p), units_for(size), site);
    if (!KMEM_DEBUG && !moved && align <= UNIT)
        moved = resize_by_sliding(block_of(p), units_for(size), site);
    return moved;
}

OUT_OF_LINE static void *move_to(void *to, void *p, size_t len, uintptr_t site)
{
    copy_bytes(to, p, len);
    if (KMEM_DEBUG)
        debug_note_move(to, p);
    if (KMEM_DEBUG || RARELY(!free_hit(block_of(p))))
        release_slowly(p, site);
    return to;
}

OUT_OF_LINE static void *reallocate(void *p, size_t size, size_t align, uintptr_t site)
{
    size_t usable;
    bool aligned;
    void *moved;

    if (!p)
        return allocate_specially(size, align, 0, site);
    if (!size) {
        release_slowly(p, site);
        return NULL;
    }
    usable = checked_size(p, site);
    if (usable == SIZE_MAX || size > KMEM_MAX_SIZE || !one_bit_set(align) ||
        (KMEM_DEBUG && size > usable && debug_should_fail()))
        return NULL;
    aligned = !((uintptr_t)p & (align - 1));
    if (aligned && (moved = grow_without_copy(p, usable, size, align, site)))
        return moved;
    moved = allocate_specially(size, align, KMEM_DEBUG ? DEBUG_FOR_MOVE : 0, site);
    if (moved)
        return move_to(moved, p, lesser(usable, size), site);
    /* Reclaim has run by now, and may have freed a neighbour or some frames. */
    return aligned ? grow_without_copy(p, usable, size, align, site) : NULL;
}

/* A block that is the right size already, or that trades places with a cached one. Else NULL. */
HOT_INLINE void *reallocate_quickly(void *p, size_t size, uintptr_t site)
{
    size_t units = units_for(size);
    struct block *block;
    void *moved;

    if (KMEM_DEBUG || RARELY(size - 1 >= QUICK_MAX_SIZE))
        return NULL;
    if (RARELY(!surely_readable(p)) || RARELY(!block_is(block_of(p), BLOCK_USED)))
        return p ? NULL : alloc_hit(units, 0);
    block = block_of(p);
    if (block->units - units <= 1)
        return p;
    /* Shrinking, and growing into a free neighbour, are done in place. */
    if (units < block->units || block_state(block_right(block)) == BLOCK_FREE)
        return NULL;
    moved = alloc_hit(units, 0);
    return moved ? move_to(moved, p, block_usable(block), site) : NULL;
}

/* SIZE_MAX, which no call accepts, if it overflows. */
HOT_INLINE size_t array_size(size_t count, size_t size)
{
    size_t total;

    return __builtin_mul_overflow(count, size, &total) ? SIZE_MAX : total;
}

void *KMEM_NAME(kmalloc)(size_t size)
{
    void *p = allocate_quickly(size);

    if (USUALLY(p))
        return p;
    if (KMEM_DEBUG)
        return debug_alloc(size, UNIT, 0, NULL, CALL_SITE);
    return alloc_miss(size, 0, CALL_SITE);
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
    return allocate_specially(size, align, 0, CALL_SITE);
}

void *kmem_alloc(size_t size, size_t align, unsigned flags)
{
    return allocate_specially(size, align, flags & (KMEM_ZERO | KMEM_NO_GROW), CALL_SITE);
}

char *KMEM_NAME(kstrdup)(const char *s)
{
    size_t size = s ? text_length(s) + 1 : SIZE_MAX;
    char *copy = allocate_specially(size, UNIT, 0, CALL_SITE);

    if (copy)
        copy_bytes(copy, s, size);
    return copy;
}

void *KMEM_NAME(krealloc)(void *p, size_t size)
{
    void *moved = reallocate_quickly(p, size, CALL_SITE);

    return USUALLY(moved) ? moved : reallocate(p, size, UNIT, CALL_SITE);
}

void *KMEM_NAME(krealloc_aligned)(void *p, size_t size, size_t align)
{
    return reallocate(p, size, align, CALL_SITE);
}

void *kmem_realloc_array(void *p, size_t count, size_t size)
{
    return reallocate(p, array_size(count, size), UNIT, CALL_SITE);
}

bool kmem_resize(void *p, size_t size)
{
    size_t usable = p ? checked_size(p, CALL_SITE) : SIZE_MAX;

    return usable != SIZE_MAX && size <= KMEM_MAX_SIZE && resize(p, usable, size, CALL_SITE);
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
    size_t usable = p ? checked_size(p, site) : SIZE_MAX;

    if (usable != SIZE_MAX && is_right_size(usable, size))
        release_slowly(p, site);
    else if (usable != SIZE_MAX)
        report_wrong_size(p, usable, site);
}

void kmem_free_sized(void *p, size_t size)
{
    if (KMEM_DEBUG || RARELY(size > QUICK_MAX_SIZE) || !surely_readable(p) ||
        RARELY(block_of(p)->units - units_for(size) > 1) || RARELY(!free_hit(block_of(p))))
        release_sized(p, size, CALL_SITE);
}

size_t KMEM_NAME(ksize)(const void *p)
{
    size_t usable = p ? checked_size(p, CALL_SITE) : 0;

    return usable == SIZE_MAX ? 0 : usable;
}

size_t kmem_round_size(size_t size)
{
    if (size > KMEM_MAX_SIZE)
        return 0;
    return KMEM_DEBUG ? size : units_for(size) * UNIT - HEADER;
}
