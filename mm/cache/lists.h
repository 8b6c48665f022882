/*
 * Quick lists: freed blocks of one size, kept unmerged for the next request.
 *
 * A hit touches one list of this CPU, and its allowance. Past that allowance, lists go in turn to
 * the depot, as chains, from which any CPU can refill or merge.
 */
#ifndef KMEM_LISTS_H
#define KMEM_LISTS_H

#include "allowance.h"
#include "depot.h"

#define MOST_PARCELS 8

/* A chain that has left its list for the depot, and waits for the lock. It still counts as held. */
struct parcel {
    struct cached *head;
    uint32_t list, count;
};

struct OVERLAY cpu_cache {
    struct cached *head[LIST_COUNT];
    struct allowance allowance;
    size_t to_next_sample; /* in bytes; see sampler.c */
    size_t lap;            /* in which it last reported its allocations; see haste.c */
    size_t hand;           /* the list whose turn it is to be sent or merged; it moves down */
    size_t parcel_count;
    struct parcel parcels[MOST_PARCELS];
    uint32_t objects[KMEM_MAX_POOLS]; /* the lengths of the clients' lists */
};

/* For a port without KMEM_THIS_CPU, and for a CPU that has no cache of its own. */
INTERNAL struct cpu_cache shared_cache;

/* A struct kmem_cpu has its header, and then its lists. */
#define CACHE_OFFSET 512

HOT_INLINE struct cpu_cache *cache_of(struct kmem_cpu *cpu)
{
    return USUALLY(cpu) ? (struct cpu_cache *)((char *)cpu + CACHE_OFFSET) : NULL;
}

/* ---- Hits ---- */

/* The item has that many units, and can pin that many pages. */
HOT_INLINE bool list_push(struct cpu_cache *cache, size_t list, void *item, size_t units,
                          size_t pages)
{
    if (RARELY(!allowance_spend(&cache->allowance, units, pages)))
        return false;
    cached_link(item, cache->head[list]);
    cache->head[list] = item;
    return true;
}

/* The caller has checked the head. `charge` is its units, plus ONE_CALL. */
HOT_INLINE void list_pop(struct cpu_cache *cache, struct cached **head, size_t charge, size_t pages)
{
    *head = (*head)->next;
    allowance_refund(&cache->allowance, charge, pages);
}

/* Call it after each push to a client's list, and each pop. */
HOT_INLINE void count_objects(struct cpu_cache *cache, size_t list, int64_t change)
{
    RACY_WRITE(cache->objects[list - BLOCK_LISTS],
               cache->objects[list - BLOCK_LISTS] + (uint32_t)change);
}

/* After a push has failed. Returns whether there is room now; if not, list_put is next. */
INTERNAL bool lists_settle(struct cpu_cache *cache);

/* Brackets a hit. The cache may be NULL. */
HOT_INLINE struct cpu_cache *hit_begin(lock_token *token)
{
    *token = KMEM_PER_CPU ? KMEM_CPU_ENTER() : KMEM_LOCK();
    return KMEM_PER_CPU ? cache_of(KMEM_THIS_CPU()) : &shared_cache;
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
    struct cpu_cache *cache = NULL;

    *token = 0;
    if (KMEM_PER_CPU)
        cache = hit_begin(token);
    return cache ? cache : &shared_cache;
}

HOT_INLINE void cache_leave(const lock_token *token)
{
    if (KMEM_PER_CPU)
        hit_end(*token);
}

/* Takes an item from the list, or else from the depot. NULL leaves the list empty. */
INTERNAL struct cached *list_take(struct cpu_cache *cache, size_t list);
/* Makes room and pushes, unless it may have none. */
INTERNAL bool list_put(struct cpu_cache *cache, size_t list, void *item);
/* The list now starts at `head`, and is longer by `change`. There must be room for that. */
INTERNAL void list_replace(struct cpu_cache *cache, size_t list, struct cached *head,
                           int64_t change);
/* Returns whether there is now room for that much. It makes some for the next frees too. */
INTERNAL bool lists_make_room(struct cpu_cache *cache, size_t units, size_t pages);
/* A list that has items, each in its turn. With none it gives 0, and ends the allowance. */
INTERNAL size_t lists_next(struct cpu_cache *cache);
/* Sends a few chains to the depot. Returns whether the lists were empty already. */
INTERNAL bool lists_drain_step(struct cpu_cache *cache);

/* Sends one client's list to the depot. Returns whether there was any. */
INTERNAL bool lists_close_a_client(struct cpu_cache *cache);
/* After the last of those: empties the lists, leaving their blocks on none. Returns the bytes. */
INTERNAL size_t lists_forget(struct cpu_cache *cache);

/* Has lists_next start again from the largest items. */
HOT_INLINE void lists_rewind(struct cpu_cache *cache)
{
    cache->hand = (item_notes.clients ? LIST_COUNT : BLOCK_LISTS) - 1;
}

HOT_INLINE bool lists_find_room(struct cpu_cache *cache, size_t units, size_t pages)
{
    return USUALLY(has_room(&cache->allowance, units, pages)) ||
           lists_make_room(cache, units, pages);
}

/* ---- With the lock ---- */

/* Moves a client's list to the depot. It may be another CPU's, if nobody is using the client. */
INTERNAL void list_close(struct cpu_cache *cache, size_t list);

/* What the lists hold. */
HOT_INLINE size_t lists_bytes(const struct cpu_cache *cache)
{
    return allowance_bytes_held(&cache->allowance);
}

#endif
