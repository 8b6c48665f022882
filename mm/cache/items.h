/*
 * What a quick list holds, and which list that is.
 *
 *   up to 8 KiB     a list for each size, numbered by its units
 *   up to 16 KiB    a list for each class of 64 bytes; requests round up to their class
 *   up to 256 KiB   a list for each coarse size, of which there are eight to a doubling
 *   then            a list for each pool
 */
#ifndef KMEM_ITEMS_H
#define KMEM_ITEMS_H

#include "../heap/block.h"

#define EXACT_UNITS  (8 * KIBI / UNIT + 1) /* each limit and class takes in the header */
#define CLASS_UNITS  (16 * KIBI / UNIT + 1)
#define COARSE_UNITS (256 * KIBI / UNIT + 1)
#define CLASS_STEP   4

#define LEAST_COARSE_UNITS (KIBI / UNIT + 1)
#define COARSE_SIZES       64

#define EXACT_LISTS (EXACT_UNITS + 1)
#define CLASS_LISTS (EXACT_LISTS + (CLASS_UNITS - EXACT_UNITS) / CLASS_STEP)
#define BLOCK_LISTS (CLASS_LISTS + COARSE_SIZES / 2)
#define LIST_COUNT  (BLOCK_LISTS + KMEM_MAX_POOLS)
#define LIST_WORDS  (LIST_COUNT / 64 + 1)

#define EXACT_MAX_SIZE    (EXACT_UNITS * UNIT - HEADER)
#define LEAST_COARSE_SIZE (LEAST_COARSE_UNITS * UNIT - HEADER + 1)
#define MOST_COARSE_SIZE  (COARSE_UNITS * UNIT - HEADER)

/* Of the one heap whose blocks are cached. Being 0, it costs a hit nothing. */
#define SMALL_KEY ((tag_key)0)

/* Only the first item of a chain in the depot uses `below`. */
struct OVERLAY cached {
    struct cached *next;
    uintptr_t guard;
    struct cached *below;
};

/* The owner of a list past BLOCK_LISTS. */
struct list_client {
    size_t item_units; /* rounded down */
    size_t item_pages; /* that one item can pin */
    size_t in_depot;
};

struct item_notes {
    struct list_client *const *clients; /* KMEM_MAX_POOLS of them, once there is a pool */
    uintptr_t damage;                   /* that has not been reported yet */
    bool lost_items;
};

INTERNAL struct item_notes item_notes;

/* Of a class's list, or a client's. */
INTERNAL size_t upper_list_item_units(size_t list);
/* With the lock: the item, and all that it leads to, are given up. */
INTERNAL void item_condemn(size_t list, struct cached *item);

/* What a request for `units` gets. */
HOT_INLINE size_t round_to_class(size_t units)
{
    return units - EXACT_LISTS <= CLASS_UNITS - EXACT_LISTS ? ceil_to(units - 1, CLASS_STEP) + 1
                                                            : units;
}

/* 0 if blocks of that size have no list. */
HOT_INLINE size_t list_for(size_t units)
{
    if (USUALLY(units <= EXACT_UNITS))
        return units;
    return units <= CLASS_UNITS && units % CLASS_STEP == 1
               ? EXACT_UNITS + (units - EXACT_UNITS) / CLASS_STEP
               : 0;
}

/* A size from 1 KiB to 256 KiB, rounded up to one of eight in its doubling. */
struct coarse_size {
    uint16_t units, list;
};

INTERNAL const struct coarse_size coarse_sizes[COARSE_SIZES];

/* `units` is past LEAST_COARSE_UNITS, and at most COARSE_UNITS. */
HOT_INLINE struct coarse_size coarse_size_for(size_t units)
{
    size_t below = units - 2, top = highest_bit(below);

    return coarse_sizes[8 * (top - highest_bit(LEAST_COARSE_UNITS) - 1) + (below >> (top - 3))];
}

HOT_INLINE struct list_client *list_client(size_t list)
{
    return item_notes.clients[list - BLOCK_LISTS];
}

HOT_INLINE size_t list_item_units(size_t list)
{
    return USUALLY(list < EXACT_LISTS) ? list : upper_list_item_units(list);
}

HOT_INLINE size_t list_item_pages(size_t list)
{
    return list >= BLOCK_LISTS ? list_client(list)->item_pages : 1;
}

HOT_INLINE uintptr_t cached_guard(const struct cached *item, const struct cached *next)
{
    return (uintptr_t)item + (uintptr_t)next + 0x4b6d656d;
}

HOT_INLINE void cached_link(struct cached *item, struct cached *next)
{
    item->next = next;
    /* Keeps the compiler from packing the two stores into a slower vector store. */
    __asm__("" : "+r"(next) : : "memory");
    item->guard = cached_guard(item, next);
}

HOT_INLINE bool cached_intact(const struct cached *item)
{
    return item->guard == cached_guard(item, item->next);
}

/* With the lock: whether the item may be used, and its link followed. If not, it is condemned. */
HOT_INLINE bool item_verify(size_t list, struct cached *item)
{
    if (USUALLY(cached_intact(item)) &&
        (list >= BLOCK_LISTS || USUALLY(block_is(SMALL_KEY, block_of(item), BLOCK_CACHED))))
        return true;
    item_condemn(list, item);
    return false;
}

#endif
