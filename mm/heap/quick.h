/*
 * Quick lists: freed blocks of one exact size, kept unmerged for the next request.
 *
 * Each CPU has a budget, which it grants to its lists as they need it. A list that may grow no more
 * goes whole, as a chain, to the depot, from which any CPU can refill or merge. A hit touches one
 * list of this CPU. All else, even on this CPU's own lists, is under the lock as well.
 */
#ifndef KMEM_QUICK_H
#define KMEM_QUICK_H

#include "segments.h"

/* A block's list is its size in units. Each pool has one after those. */
#define BLOCK_LISTS    1088
#define LIST_COUNT     (BLOCK_LISTS + KMEM_MAX_POOLS)
#define LIST_WORDS     (LIST_COUNT / 64)
#define QUICK_MAX_SIZE ((BLOCK_LISTS - 1) * UNIT - HEADER)

struct OVERLAY cached {
    struct cached *next;
    uintptr_t guard;
};

/* The lists are three arrays, since an instruction can scale an index by 2 or 8 for free. */
struct OVERLAY cpu_cache {
    struct cached *head[LIST_COUNT];
    int16_t room[LIST_COUNT]; /* a list holds capacity - room */
    int16_t capacity[LIST_COUNT];
    uint64_t open[LIST_WORDS]; /* the lists that have capacity */
    size_t granted;            /* bytes of it */
    size_t hand;               /* the list that was last closed to make room */
    size_t refusals;
    struct cpu_cache *next; /* from shared_cache, through each that is attached */
};

struct quick_state {
    size_t budget;  /* of a cache that has the heap to itself */
    size_t granted; /* over all CPUs */
    uint32_t pool_stride[KMEM_MAX_POOLS];
    /* Returns an object to its slab, and gives the free block that this made, if any. */
    struct block *(*retire_object)(size_t index, struct cached *object);
};

INTERNAL struct quick_state quick;
/* For a port without KMEM_THIS_CPU, and for a CPU that has no cache of its own. */
INTERNAL struct cpu_cache shared_cache;

/* ---- Hits ---- */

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

HOT_INLINE bool list_push(struct cpu_cache *cache, size_t index, void *item)
{
    bool full;

    /* Compilers take three or four instructions for this. */
    __asm__("subw $1, %0" : "+m"(cache->room[index]), "=@ccs"(full));
    if (RARELY(full)) {
        __asm__("" : "+r"(index)); /* or the address is worked out ahead, on every hit */
        RACY_WRITE(cache->room[index], 0);
        return false;
    }
    cached_link(item, cache->head[index]);
    cache->head[index] = item;
    return true;
}

/* The caller has checked the head. */
HOT_INLINE void list_pop(struct cpu_cache *cache, size_t index)
{
    cache->head[index] = cache->head[index]->next;
    RACY_WRITE(cache->room[index], (int16_t)(cache->room[index] + 1));
}

/* Brackets a hit. The cache may be NULL. */
HOT_INLINE struct cpu_cache *hit_begin(lock_token *token)
{
    *token = KMEM_PER_CPU ? KMEM_CPU_ENTER() : KMEM_LOCK();
    return KMEM_PER_CPU ? (struct cpu_cache *)KMEM_THIS_CPU() : &shared_cache;
}

HOT_INLINE void hit_end(lock_token token)
{
    if (KMEM_PER_CPU)
        KMEM_CPU_LEAVE(token);
    else
        KMEM_UNLOCK(token);
}

/* ---- Misses: with the lock held, and inside these two ---- */

HOT_INLINE struct cpu_cache *cache_enter(lock_token *token)
{
    struct cpu_cache *cache = KMEM_PER_CPU ? hit_begin(token) : NULL;

    return cache ? cache : &shared_cache;
}

HOT_INLINE void cache_leave(const lock_token *token)
{
    if (KMEM_PER_CPU)
        hit_end(*token);
}

INTERNAL void quick_set_budget(size_t bytes);
/* Takes an item from the list, or else from the depot. NULL leaves the list empty. */
INTERNAL struct cached *quick_take(struct cpu_cache *cache, size_t index);
/* Makes room in the list and pushes, unless it may have none. Adds what it spilled to `*spilled`.
 */
INTERNAL bool quick_put(struct cpu_cache *cache, size_t index, void *item, size_t *spilled);
/* Gives the list at least this capacity, closing others to pay for it. */
INTERNAL bool quick_grant(struct cpu_cache *cache, size_t index, size_t capacity);
/* Moves the list's items to the depot, which must have a spare chain, and ends its grant. */
INTERNAL void quick_close(struct cpu_cache *cache, size_t index);
/* The highest open list, or 0. */
INTERNAL size_t quick_last_open(const struct cpu_cache *cache);
/* What the lists hold. It stops counting at `enough`. */
INTERNAL size_t quick_bytes(const struct cpu_cache *cache, size_t enough);
INTERNAL void note_list_damage(size_t index, struct cached *item);

/* Whether the item's link may be followed. If not, the damage is noted, and its list is lost. */
HOT_INLINE bool quick_vet(size_t index, struct cached *item)
{
    if (USUALLY(cached_intact(item)) &&
        (index >= BLOCK_LISTS || USUALLY(block_is(block_of(item), BLOCK_CACHED))))
        return true;
    note_list_damage(index, item);
    return false;
}

HOT_INLINE size_t list_item_bytes(size_t index)
{
    return index < BLOCK_LISTS ? index * UNIT : quick.pool_stride[index - BLOCK_LISTS];
}

HOT_INLINE size_t list_length(const struct cpu_cache *cache, size_t index)
{
    return (size_t)(cache->capacity[index] - RACY_READ(cache->room[index]));
}

/* Gives an empty list, which has the capacity, a whole chain. */
HOT_INLINE void list_fill(struct cpu_cache *cache, size_t index, struct cached *head, size_t count)
{
    cache->head[index] = head;
    RACY_WRITE(cache->room[index], (int16_t)(cache->capacity[index] - (int16_t)count));
}

#endif
