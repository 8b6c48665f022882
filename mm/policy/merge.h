/* Turning cached blocks back into free ones, a few in each hold of the lock. */
#ifndef KMEM_MERGE_H
#define KMEM_MERGE_H

#include "../cache/caches.h"
#include "bare.h"

struct merge_notes {
    size_t orphan_bytes; /* see bulk.c; at least 1 for as long as its walk is under way */
    size_t largest;      /* the last step made no block of more units */
};

INTERNAL struct merge_notes merge_notes;

/* Merges a few of one list's items from the depot. */
INTERNAL void merge_list_step(size_t list);
/* The heap over what is cached, here or in the depot. NO_SIZE if that is not worth merging. */
INTERNAL size_t share_to_merge(const struct cpu_cache *cache);

/* These four drop the lock between steps. */

/* If enough is cached to be worth it, merges until the request is met. */
INTERNAL void *take_by_merging(struct request *request);
/* Call it when this CPU's lists have grown. It merges everything if little else is left. */
INTERNAL void merge_if_load_has_ended(void);
/* Merges what no CPU holds, until at most `bytes` of it are left. */
INTERNAL void merge_shared(size_t bytes);
/* Merges that and this CPU's lists. Returns whether there was anything. */
INTERNAL bool merge_all(void);

/* Cached, and held by no CPU. */
HOT_INLINE size_t shared_cached_bytes(void)
{
    return depot_bytes() + bare_cached_bytes() + merge_notes.orphan_bytes;
}

/* Other CPUs may go on freeing, so a loop stops after enough steps for all that there is now. */
HOT_INLINE size_t enough_steps(void)
{
    return heap_totals.backed / UNIT + 2 * LIST_COUNT;
}

#endif
