/* Sharing a CPU's budget among its lists, and trading chains with the depot. */
#include "depot.h"
#include "../frame/bittree.h"

#define LEAST_BUDGET  (32 * KIBI)
#define SMP_BUDGET    (512 * KIBI) /* the most that an idle CPU can keep from the others */
#define MOST_BUDGET   (2 * MEBI)
#define FIRST_GRANT   KIBI
#define REFUSALS      16 /* of more capacity, before other lists are closed to pay for it */
#define KEPT_ON_SPILL 8  /* so that a free and an allocation at the brim do not both miss */

typedef char cache_fits_kmem_cpu[sizeof(struct cpu_cache) <= sizeof(struct kmem_cpu) ? 1 : -1];

INTERNAL_DATA struct quick_state quick;
INTERNAL_DATA struct cpu_cache shared_cache __attribute__((aligned(64)));

OUT_OF_LINE void note_list_damage(size_t index, struct cached *item)
{
    struct block *block = block_of(item);

    if (index < BLOCK_LISTS)
        heap_condemn(&main_heap, block, block_is(block, BLOCK_CACHED) ? (void *)item : block);
    else
        main_heap.damage = (uintptr_t)item;
    main_heap.scarred = true;
}

void quick_set_budget(size_t bytes)
{
    quick.budget = lesser(greater(bytes, LEAST_BUDGET), MOST_BUDGET);
}

/* Any CPU can empty the shared lists, and a lone CPU its own, so those strand nothing. */
static size_t current_budget(void)
{
    bool several = KMEM_PER_CPU && shared_cache.next && shared_cache.next->next;

    return several ? greater(quick.budget / (MOST_BUDGET / SMP_BUDGET), LEAST_BUDGET)
                   : quick.budget;
}

static void set_capacity(struct cpu_cache *cache, size_t index, size_t capacity)
{
    size_t change =
        (capacity - (size_t)cache->capacity[index]) * list_item_bytes(index); /* modulo 2^64 */

    RACY_WRITE(cache->room[index], (int16_t)(capacity - list_length(cache, index)));
    cache->capacity[index] = (int16_t)capacity;
    cache->granted += change;
    quick.granted += change;
}

OUT_OF_LINE void quick_close(struct cpu_cache *cache, size_t index)
{
    if (cache->head[index])
        depot_put(index, cache->head[index], list_length(cache, index));
    list_fill(cache, index, NULL, 0);
    set_capacity(cache, index, 0);
    cache->open[index / 64] &= ~only_bit(index);
}

static size_t next_open(const struct cpu_cache *cache, size_t from)
{
    return bits_find(cache->open, from, LIST_COUNT, true);
}

OUT_OF_LINE bool quick_grant(struct cpu_cache *cache, size_t index, size_t capacity)
{
    size_t budget = current_budget();
    size_t had = (size_t)cache->capacity[index], more = (capacity - had) * list_item_bytes(index);

    if (capacity <= had)
        return true;
    if (capacity * list_item_bytes(index) > budget || depot_is_full())
        return false;
    /* When every list wants more, taking from each other would only keep them all small. */
    if (had && cache->granted + more > budget && ++cache->refusals % REFUSALS)
        return false;
    for (int turns = 0; cache->granted + more > budget; turns++) {
        if (turns == MOST_CLOSED)
            return false;
        cache->hand = next_open(cache, cache->hand + 1);
        if (cache->hand == LIST_COUNT)
            cache->hand = 0;
        else if (cache->hand != index)
            quick_close(cache, cache->hand);
    }
    set_capacity(cache, index, capacity);
    cache->open[index / 64] |= only_bit(index);
    return true;
}

OUT_OF_LINE static struct cached *take_stocked(struct cpu_cache *cache, size_t index)
{
    for (;;) {
        struct cached *item = cache->head[index];
        struct chain *chain = depot_top(index);

        if (item && quick_vet(index, item)) {
            list_pop(cache, index);
            return item;
        }
        list_fill(cache, index, NULL, 0);
        if (!chain)
            return NULL;
        if (chain->count > 1 && quick_grant(cache, index, chain->count)) {
            list_fill(cache, index, chain->head, chain->count);
            depot_remove(index, chain->count);
        } else if ((item = depot_take_one(index))) {
            return item;
        }
    }
}

struct cached *quick_take(struct cpu_cache *cache, size_t index)
{
    return cache->head[index] || depot.top[index] ? take_stocked(cache, index) : NULL;
}

/* Sends all but the newest few to the depot. Returns how many went. */
static size_t spill(struct cpu_cache *cache, size_t index)
{
    size_t length = list_length(cache, index), keep = lesser(length / 4, KEPT_ON_SPILL), kept = 0;
    struct cached *last = NULL, *rest = cache->head[index];

    for (; kept < keep && rest && cached_intact(rest); kept++, rest = rest->next)
        last = rest;
    depot_put(index, rest, length - kept);
    if (last)
        cached_link(last, NULL);
    list_fill(cache, index, last ? cache->head[index] : NULL, kept);
    return length - kept;
}

OUT_OF_LINE bool quick_put(struct cpu_cache *cache, size_t index, void *item, size_t *spilled)
{
    uint32_t bytes = (uint32_t)list_item_bytes(index);
    /* Each item may pin a page, so even small ones count as 256 bytes. */
    size_t most = greater((uint32_t)current_budget() / 8 / (uint32_t)greater(bytes, 256), 2);
    size_t had = (size_t)cache->capacity[index];
    size_t wanted = lesser(greater(2 * had, (uint32_t)FIRST_GRANT / bytes + 1), most);
    /* Larger blocks cost little to merge, for their size, and at the top they lower the break. */
    bool worth_spilling = bytes <= 9 * KIBI || index >= BLOCK_LISTS;

    /* An interrupt may have made room, or this task may have moved to another CPU. */
    if (cache->room[index] <= 0 && wanted > had)
        quick_grant(cache, index, wanted);
    if (cache->room[index] <= 0 && had && worth_spilling && !depot_is_full())
        *spilled += spill(cache, index) * bytes;
    return list_push(cache, index, item);
}

size_t quick_last_open(const struct cpu_cache *cache)
{
    return last_list_in(cache->open);
}

OUT_OF_LINE size_t quick_bytes(const struct cpu_cache *cache, size_t enough)
{
    size_t bytes = 0;

    for (size_t word = LIST_WORDS; word--;) {
        for (uint64_t open = cache->open[word]; open && bytes < enough; open &= open - 1) {
            size_t index = word * 64 + lowest_bit(open);

            bytes += list_length(cache, index) * list_item_bytes(index);
        }
    }
    return bytes;
}
