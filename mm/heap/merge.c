#include "merge.h"

#define MERGE_STEP  32 /* blocks in one hold of the lock */
#define SMALL_LISTS 16 /* these yield so little for each merge that even a warm list goes first */

FLATTENED size_t merge_step(size_t index)
{
    struct chain *chain = depot_top(index);
    size_t largest = 0, count = chain ? lesser(chain->count, MERGE_STEP) : 0;

    for (size_t i = 0; i < count; i++) {
        struct cached *item = chain->head;
        struct block *merged;

        if (RARELY(!item || !quick_vet(index, item))) {
            count = chain->count;
            break;
        }
        chain->head = item->next;
        merged = index < BLOCK_LISTS ? heap_discard(&main_heap, block_of(item))
                                     : quick.retire_object(index, item);
        if (merged)
            largest = greater(largest, merged->units);
    }
    if (count)
        depot_remove(index, count);
    depot.merged += count * list_item_bytes(index);
    return largest;
}

/* Closes lists, the highest first, until one has something in it. */
static size_t stock_from(struct cpu_cache *cache)
{
    size_t index;

    for (int closed = 0; (index = quick_last_open(cache)); closed++) {
        quick_close(cache, index);
        if (depot.top[index] || closed == MERGE_STEP)
            break;
    }
    return index;
}

OUT_OF_LINE size_t merge_source(void)
{
    size_t index = last_list_in(depot.stocked);
    lock_token token;

    if (index < SMALL_LISTS) {
        index = greater(index, stock_from(cache_enter(&token)));
        cache_leave(&token);
    }
    return index ? index : stock_from(&shared_cache);
}

bool can_merge(size_t bytes)
{
    lock_token token;
    bool can = depot.bytes >= bytes;

    if (!can) {
        can = depot.bytes + quick_bytes(cache_enter(&token), bytes - depot.bytes) >= bytes;
        cache_leave(&token);
    }
    return can;
}

size_t steps_to_merge(void)
{
    return (depot.bytes + quick.granted) / (UNIT * MERGE_STEP) + depot.in_use +
           (size_t)2 * LIST_COUNT;
}

OUT_OF_LINE void merge_depot(size_t bytes, lock_token *token)
{
    size_t steps = steps_to_merge();

    for (; steps && (depot.bytes > bytes || depot_is_full()); steps--, lock_breathe(token))
        merge_step(last_list_in(depot.stocked));
}

OUT_OF_LINE void merge_all(lock_token *token)
{
    size_t steps = steps_to_merge(), index;

    for (; steps && (index = merge_source()); steps--, lock_breathe(token))
        merge_step(index);
}

SELDOM void kmem_cpu_attach(struct kmem_cpu *cpu)
{
    struct cpu_cache *cache = (struct cpu_cache *)cpu;
    lock_token token;

    fill_bytes(cache, 0, sizeof *cache);
    token = KMEM_LOCK();
    cache->next = shared_cache.next;
    shared_cache.next = cache;
    KMEM_UNLOCK(token);
}

SELDOM void kmem_cpu_detach(struct kmem_cpu *cpu)
{
    struct cpu_cache *leaving = (struct cpu_cache *)cpu;
    lock_token token = KMEM_LOCK();

    for (size_t index; (index = quick_last_open(leaving)); lock_breathe(&token)) {
        merge_depot(SIZE_MAX, &token);
        if (!depot_is_full())
            quick_close(leaving, index);
    }
    for (struct cpu_cache *cache = &shared_cache; cache; cache = cache->next)
        if (cache->next == leaving)
            cache->next = leaving->next;
    KMEM_UNLOCK(token);
}
