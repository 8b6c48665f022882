#include "lists.h"
#include "../policy/tuning.h"

INTERNAL_DATA struct cpu_cache shared_cache __attribute__((aligned(64)));

void list_replace(struct cpu_cache *cache, size_t list, struct cached *head, int64_t change)
{
    cache->head[list] = head;
    RACY_WRITE(cache->allowance.room,
               cache->allowance.room - change * (int64_t)list_item_units(list));
    if (RATIONS_PAGES)
        cache->allowance.page_room -= change * (int64_t)list_item_pages(list);
    if (list >= BLOCK_LISTS) /* damage may have cost it more than the caller knows */
        count_objects(cache, list, head ? change : -(int64_t)cache->objects[list - BLOCK_LISTS]);
}

/* ---- To the depot. Counting a chain is the slow part, so that is done before locking. ---- */

/* Moves the hand down to a list that has items, or to 0. Returns where it stopped. */
static size_t find_items(struct cpu_cache *cache)
{
    struct cached *const *head = cache->head + cache->hand;

    while (head >= cache->head + 4 &&
           !((uintptr_t)head[0] | (uintptr_t)head[-1] | (uintptr_t)head[-2] | (uintptr_t)head[-3]))
        head -= 4;
    while (head > cache->head && !*head)
        head--;
    return cache->hand = (size_t)(head - cache->head);
}

/* Makes a parcel of up to `most` items, as far as their links are sound. Returns how many. */
OUT_OF_LINE static size_t pack_list(struct cpu_cache *cache, size_t list, size_t most)
{
    struct parcel *parcel = &cache->parcels[cache->parcel_count];
    struct cached *last = NULL, *rest = cache->head[list];
    size_t count = 0;

    for (; count < most && rest && USUALLY(cached_intact(rest)); count++, rest = rest->next)
        last = rest;
    if (!last)
        return 0;
    cached_link(last, NULL);
    parcel->head = cache->head[list];
    parcel->list = (uint32_t)list;
    parcel->count = (uint32_t)count;
    cache->parcel_count++;
    cache->head[list] = rest;
    return count;
}

/* Any CPU has room for a chain of this length. */
static size_t longest_chain(const struct cpu_cache *cache, size_t list)
{
    size_t in_a_lot = (uint32_t)cache->allowance.lot / (uint32_t)list_item_units(list);
    size_t most = in_a_lot >= LONGEST_CHAIN ? LONGEST_CHAIN : in_a_lot / CHAINS_IN_A_LOT;

    if (RATIONS_PAGES && cache->allowance.ration)
        most = lesser(most, cache->allowance.ration / 2 / list_item_pages(list));
    return greater(most, 1);
}

/*
 * A chain from each list in turn, so those that are filling give the items that are still warm. At
 * the bottom it takes more of the first, since the way down from the top is long.
 */
static void pack(struct cpu_cache *cache, size_t wanted)
{
    size_t units = 0, items = 0, first = find_items(cache);

    for (size_t list = first;
         list && units < wanted && items < SEND_STEP && cache->parcel_count < MOST_PARCELS;) {
        size_t count = pack_list(cache, list, longest_chain(cache, list));

        if (!count) { /* the damage is reported under the lock */
            cache->hand = list;
            return;
        }
        units += count * list_item_units(list);
        items += count;
        cache->hand -= cache->hand != 0;
        list = find_items(cache);
        if (!list && cache->head[first])
            list = first;
    }
}

static void send_parcels(struct cpu_cache *cache)
{
    while (cache->parcel_count) {
        const struct parcel *parcel = &cache->parcels[--cache->parcel_count];

        depot_put(parcel->list, parcel->head, parcel->count);
        list_replace(cache, parcel->list, cache->head[parcel->list], -(int64_t)parcel->count);
    }
}

/* Whether the list has a first item that may be used. If it is damaged, the list is given up. */
static bool has_sound_head(struct cpu_cache *cache, size_t list)
{
    if (cache->head[list] && RARELY(!item_verify(list, cache->head[list])))
        list_replace(cache, list, NULL, 0);
    return cache->head[list];
}

SELDOM size_t lists_next(struct cpu_cache *cache)
{
    send_parcels(cache);
    if (!lists_bytes(cache)) {
        cache->hand = 0;
    } else if (!find_items(cache)) {
        lists_rewind(cache);
        find_items(cache);
    }
    if (!cache->hand && cache->allowance.units)
        allowance_end(&cache->allowance);
    return cache->hand;
}

/* Returns whether there was anything. */
SELDOM static bool send_some(struct cpu_cache *cache, size_t units)
{
    if (!lists_next(cache))
        return false;
    if (has_sound_head(cache, cache->hand))
        pack(cache, units);
    send_parcels(cache);
    return true;
}

bool lists_drain_step(struct cpu_cache *cache)
{
    return !send_some(cache, NO_SIZE);
}

void list_close(struct cpu_cache *cache, size_t list)
{
    size_t count = cache->objects[list - BLOCK_LISTS];

    depot_put(list, cache->head[list], count);
    cache->head[list] = NULL;
    RACY_WRITE(cache->objects[list - BLOCK_LISTS], 0);
    /* The room is its own CPU's to change. */
    allowance_change(&cache->allowance, -count * list_item_units(list),
                     -count * list_item_pages(list));
}

bool lists_close_a_client(struct cpu_cache *cache)
{
    send_parcels(cache);
    lists_rewind(cache);
    if (!item_notes.clients || find_items(cache) < BLOCK_LISTS)
        return false;
    list_close(cache, cache->hand);
    return true;
}

size_t lists_forget(struct cpu_cache *cache)
{
    size_t bytes = lists_bytes(cache);

    ASSERT(!cache->parcel_count);
    if (bytes)
        fill_bytes(cache->head, 0, BLOCK_LISTS * sizeof(void *));
    allowance_end(&cache->allowance);
    return bytes;
}

/* ---- Misses ---- */

OUT_OF_LINE bool lists_settle(struct cpu_cache *cache)
{
    struct allowance *allowance = &cache->allowance;

    if (!RACY_READ(allowance->units))
        return false;
    allowance_settle(allowance);
    if (RACY_READ(allowances.wants_reports) && allowance->allocations >= CALLS_PER_REPORT)
        return false;
    if (has_room(allowance, allowance->lot, 1))
        return true;
    /* Another CPU may close a client's list, so those are packed only under the lock. */
    if ((allowance->is_full || !has_room(allowance, 0, 1)) && cache->hand < BLOCK_LISTS)
        pack(cache, allowance->lot);
    return false;
}

SELDOM static bool renew(struct cpu_cache *cache, size_t needed)
{
    return allowance_renew(&cache->allowance, needed,
                           RATIONS_PAGES && cache != &shared_cache && cpus_count() > 1);
}

SELDOM bool lists_make_room(struct cpu_cache *cache, size_t units, size_t pages)
{
    const struct allowance *allowance = &cache->allowance;

    send_parcels(cache);
    if (!renew(cache, units))
        return false;
    if (KMEM_PER_CPU && !cache->hand)
        lists_rewind(cache);
    /* A CPU with its own lists will pack them itself, except for the clients'. */
    if (!has_room(allowance, KMEM_PER_CPU ? units : greater(units, allowance->lot), pages) ||
        (KMEM_PER_CPU && allowance->is_full && cache->hand >= BLOCK_LISTS &&
         find_items(cache) >= BLOCK_LISTS)) {
        send_some(cache, greater(units, allowance->lot));
        renew(cache, units);
    }
    return has_room(allowance, units, pages);
}

static struct cached *refill(struct cpu_cache *cache, size_t list)
{
    struct chain chain = depot_take(list);

    if (!chain.head || RARELY(!item_verify(list, chain.head)))
        return NULL;
    if (lists_find_room(cache, (chain.count - 1) * list_item_units(list),
                        (chain.count - 1) * list_item_pages(list)))
        list_replace(cache, list, chain.head->next, (int64_t)chain.count - 1);
    else
        depot_put(list, chain.head->next, chain.count - 1);
    return chain.head;
}

struct cached *list_take(struct cpu_cache *cache, size_t list)
{
    struct cached *item = cache->head[list];

    allowances_rest(false);
    /* An interrupt may have filled it, or this task may have moved to another CPU. */
    if (RARELY(item) && has_sound_head(cache, list)) {
        list_replace(cache, list, item->next, -1);
        return item;
    }
    return depot_top(list) ? refill(cache, list) : NULL;
}

bool list_put(struct cpu_cache *cache, size_t list, void *item)
{
    if (!lists_make_room(cache, list_item_units(list), list_item_pages(list)))
        return false;
    cached_link(item, cache->head[list]);
    list_replace(cache, list, item, 1);
    return true;
}
