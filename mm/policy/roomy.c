/*
 * Roomy blocks have more than was asked for, so that a few lists serve every size:
 *
 *   plain, from 1 to 256 KiB   the next coarse size, which is up to an eighth more
 *   aligned, up to 16 KiB      a multiple of the alignment
 *   growing, past 256 bytes    a quarter more, so that it moves less often
 *   shrinking, of such a size  what it has, while it is at least half full
 *
 * Nothing is reclaimed for the extra room: where it cannot be had, the exact size is tried next.
 */
#include "roomy.h"
#include "alloc.h"
#include "free.h"

/* Up to this, a resize gives the exact size, which a sized free can check. */
#define MOST_PLAIN_UNITS (256 / UNIT + 1)

HOT_INLINE bool has_coarse_size(size_t units)
{
    return units - (LEAST_COARSE_UNITS + 1) < COARSE_UNITS - LEAST_COARSE_UNITS;
}

/* One of eight to a doubling, as the table has them. */
HOT_INLINE size_t round_up_coarsely(size_t units)
{
    return units > MOST_PLAIN_UNITS ? ((units - 2) | (only_bit(highest_bit(units - 2) - 3) - 1)) + 2
                                    : units;
}

HOT_INLINE bool may_stay_for(size_t had, size_t units)
{
    return units <= had && (had - units <= 1 || (units >= had / 2 && had > MOST_PLAIN_UNITS &&
                                                 round_up_coarsely(had) == had));
}

OUT_OF_LINE static void *alloc_coarse(size_t size, unsigned flags, uintptr_t site)
{
    size_t units = units_for(size);
    void *p = NULL;

    if (size <= KMEM_MAX_SIZE && has_coarse_size(units))
        p = alloc_listed(coarse_size_for(units).units, coarse_size_for(units).list,
                         flags | REQUEST_ROOMY, site);
    return p ? p : alloc_exact(size, flags, site);
}

static void *roomy_alloc(size_t size, unsigned flags, uintptr_t site)
{
    if (USUALLY(!(flags & KMEM_ZERO) &&
                size - LEAST_COARSE_SIZE <= MOST_COARSE_SIZE - LEAST_COARSE_SIZE)) {
        struct coarse_size coarse = coarse_size_for((size + HEADER + UNIT - 1) / UNIT);
        void *p = alloc_hit(coarse.list, coarse.units, 0);

        if (USUALLY(p))
            return p;
    }
    return alloc_coarse(size, flags, site);
}

OUT_OF_LINE static void *move_to_roomy(void *p, size_t size, uintptr_t site)
{
    size_t units = units_for(size);
    void *moved;

    if (units > block_of(p)->units && units > MOST_PLAIN_UNITS)
        units = round_up_coarsely(units + units / 4);
    moved = roomy_alloc(units * UNIT - HEADER, REQUEST_ROOMY, site);
    if (moved) {
        copy_bytes(moved, p, lesser(block_usable(block_of(p)), size));
        free_slowly(p, site);
    }
    return moved;
}

static void *roomy_resize(void *p, size_t size, uintptr_t site)
{
    return may_stay_for(block_of(p)->units, units_for(size)) ? p : move_to_roomy(p, size, site);
}

HOT_INLINE size_t roomy_list_for(size_t units)
{
    return USUALLY(has_coarse_size(units) && coarse_size_for(units).units == units)
               ? coarse_size_for(units).list
               : list_for(units);
}

OUT_OF_LINE static void free_roomy_anywhere(void *p, uintptr_t site)
{
    free_to_list(p, can_read_header(p) ? roomy_list_for(block_of(p)->units) : 0, site);
}

static void roomy_free(void *p, uintptr_t site)
{
    size_t list = header_is_in_span(p) ? roomy_list_for(block_of(p)->units) : 0;

    if (RARELY(!list) || RARELY(!block_intact(SMALL_KEY, block_of(p))) ||
        RARELY(!cache_live_block(block_of(p), list, block_of(p)->units)))
        free_roomy_anywhere(p, site);
}

/* From 8 KiB on, the sizes that have lists are one unit past a round number. */
HOT_INLINE size_t round_part(size_t units)
{
    return units - (units >= EXACT_UNITS);
}

/* It is aligned as far as its size allows, so it suits any later request that comes to its list. */
static void *roomy_aligned(size_t size, size_t align, unsigned flags, uintptr_t site)
{
    size_t asked = round_to_class(units_for(size));
    size_t round = ceil_to(round_part(asked), align / UNIT);

    if (asked > CLASS_UNITS)
        return NULL;
    return alloc_listed_aligned(round + asked - round_part(asked), align,
                                lesser(UNIT << lowest_bit(round), KMEM_PAGE), flags | REQUEST_ROOMY,
                                site);
}

INTERNAL_DATA const struct roomy_calls roomy_calls = {roomy_alloc, roomy_aligned, roomy_resize,
                                                      roomy_free, roomy_list_for};

bool roomy_could_be(const void *p, size_t usable, size_t size)
{
    size_t had = (usable + HEADER) / UNIT, units = units_for(size);
    size_t alignment = ((uintptr_t)p | KMEM_PAGE) / UNIT;

    /* It may have one unit more, if that was too little to split off. */
    for (size_t given = had - 1; RACY_READ(haste.has_rounded) && given <= had; given++)
        if (may_stay_for(given, units) ||
            given - units < only_bit(lowest_bit(round_part(given) | alignment)))
            return true;
    return false;
}
