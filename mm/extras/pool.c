/*
 * Pools. Objects are cut from slabs, which are heap blocks aligned to their own size, so masking an
 * object's address finds its slab. Free objects ride the quick lists just as blocks do. Whether one
 * is live is kept in its slab, where no stray write to the object can change it.
 */
#include "pool.h"
#include "../debug/debug.h"
#include "../policy/damage.h"
#include "../policy/free.h"

#define MAX_SLAB (128 * KIBI) /* unless it takes more to hold a few objects */

struct slab {
    uintptr_t origin;          /* its first object, less its pool's key */
    struct slab *next, **link; /* among the pool's slabs that have free objects */
    struct cached *free;
    size_t free_count;
    bool live[]; /* a byte each, so that CPUs need no lock to change them */
};

struct kmem_pool {
    struct list_client client;
    size_t list;
    void (*construct)(void *object);
    uintptr_t slab_mask;
    uint32_t first, capacity;        /* where a slab's objects begin, and how many it has */
    uint64_t key, reciprocal, bound; /* see live_flag */
    size_t size, align, stride;
    size_t slabs;
    size_t taken; /* objects that are not in a slab's list; under KMEM_DEBUG, the live ones */
    struct slab *partial;
    char name[32];
};

static struct list_client *pool_slots[KMEM_MAX_POOLS];

static struct kmem_pool *pool_at(size_t slot)
{
    return (struct kmem_pool *)pool_slots[slot]; /* NOLINT(*ArrayBound): lists end with the slots */
}

HOT_INLINE struct slab *slab_of(const struct kmem_pool *pool, const void *object)
{
    return (struct slab *)((uintptr_t)object & pool->slab_mask);
}

/*
 * `reciprocal` is just over 2^64 / stride. Times the offset of object number k, its upper half is k
 * and its lower k times a small excess. Any other offset, as from another pool's key, gives a huge
 * lower half, and then this gives NULL.
 */
HOT_INLINE bool *live_flag(const struct kmem_pool *pool, const void *object)
{
    struct slab *slab = slab_of(pool, object);
    __extension__ unsigned __int128 product =
        (unsigned __int128)((uintptr_t)object - slab->origin - pool->key) * pool->reciprocal;

    return USUALLY((uint64_t)product < pool->bound) ? &slab->live[product >> 64] : NULL;
}

/* Of an object that is known to be the pool's. A slab is small, so fewer bits will do. */
HOT_INLINE void mark_live(const struct kmem_pool *pool, const void *object)
{
    size_t offset = ((uintptr_t)object & ~pool->slab_mask) - pool->first;

    slab_of(pool, object)->live[offset * ((pool->reciprocal >> 24) + 1) >> 40] = true;
}

static void slab_enlist(struct kmem_pool *pool, struct slab *slab)
{
    slab->next = pool->partial;
    slab->link = &pool->partial;
    if (slab->next)
        slab->next->link = &slab->next;
    pool->partial = slab;
}

static void slab_unlist(struct slab *slab)
{
    *slab->link = slab->next;
    if (slab->next)
        slab->next->link = slab->link;
}

static struct block *return_to_slab(struct kmem_pool *pool, struct cached *object)
{
    struct slab *slab = slab_of(pool, object);

    cached_link(object, slab->free);
    slab->free = object;
    pool->taken--;
    if (!slab->free_count++)
        slab_enlist(pool, slab);
    if (slab->free_count < pool->capacity)
        return NULL;
    slab_unlist(slab);
    slab->origin = 0;
    pool->slabs--;
    return own_free(slab);
}

static void retire_objects(size_t list, struct chain *chain)
{
    for (size_t left = MERGE_STEP; left && chain->head; left--, chain->count--) {
        struct cached *object = chain->head;
        bool sound = item_verify(list, object);

        chain->head = sound ? object->next : NULL;
        if (sound)
            return_to_slab(pool_at(list - BLOCK_LISTS), object);
    }
}

static struct slab *slab_create(const struct kmem_pool *pool, uintptr_t site)
{
    struct slab *slab = alloc_own(-pool->slab_mask - HEADER, -pool->slab_mask, 0, site);
    struct cached *head = NULL;

    if (!slab)
        return NULL;
    for (size_t i = pool->capacity; i--;) {
        struct cached *object = (struct cached *)((char *)slab + pool->first + i * pool->stride);

        cached_link(object, head);
        head = object;
        slab->live[i] = false;
    }
    slab->origin = (uintptr_t)head - pool->key;
    slab->free = head;
    slab->free_count = pool->capacity;
    return slab;
}

/* A slab's free objects are a ready-made chain. Needs the lock. */
static struct cached *take_object(struct kmem_pool *pool)
{
    for (;;) {
        lock_token token;
        struct cached *object = list_take(cache_enter(&token), pool->list);
        struct slab *slab = pool->partial;

        cache_leave(&token);
        if (object || !slab)
            return object;
        depot_put(pool->list, slab->free, slab->free_count);
        pool->taken += slab->free_count;
        slab->free = NULL;
        slab->free_count = 0;
        slab_unlist(slab);
    }
}

OUT_OF_LINE static void *construct_object(const struct kmem_pool *pool, void *object)
{
    if (object && pool->construct)
        pool->construct(object);
    return object;
}

/* Only freeing an object frees a slab, so a new one that is not needed after all goes at once. */
static struct cached *lock_and_take(struct kmem_pool *pool, struct slab *fresh, uintptr_t site)
{
    struct cached *object;

    take_lock();
    object = take_object(pool);
    if (fresh && object) {
        fresh->origin = 0;
        own_free(fresh);
    } else if (fresh) {
        pool->slabs++;
        slab_enlist(pool, fresh);
        object = take_object(pool);
    }
    unlock_and_report(site);
    return object;
}

HOT_INLINE struct cached *pool_alloc_hit(const struct kmem_pool *pool)
{
    lock_token token;
    struct cpu_cache *cache = hit_begin(&token);
    size_t list = pool->list;
    struct cached *object = USUALLY(cache) ? cache->head[list] : NULL;

    if (RARELY(!object || !cached_intact(object))) {
        hit_end(token);
        return NULL;
    }
    list_pop(cache, &cache->head[list], pool->client.item_units + ONE_CALL,
             pool->client.item_pages);
    count_objects(cache, list, -1);
    hit_end(token);
    return object;
}

OUT_OF_LINE static void *pool_alloc_miss(struct kmem_pool *pool, uintptr_t site)
{
    const struct sampler *sampler = active_sampler();
    struct cached *object = sampler ? pool_alloc_hit(pool) : NULL;

    if (!object)
        object = lock_and_take(pool, NULL, site);
    /* Reclaim may find objects for this pool, though no room for a slab. */
    if (!object)
        object = lock_and_take(pool, slab_create(pool, site), site);
    if (object)
        mark_live(pool, object);
    if (object && sampler)
        sampler->count_object(object, pool->size, live_flag(pool, object), site);
    return construct_object(pool, object);
}

void *kmem_pool_alloc(struct kmem_pool *pool)
{
    struct cached *object;

    if (KMEM_DEBUG)
        return construct_object(pool,
                                debug_alloc(pool->size, pool->align, 0, &pool->taken, CALL_SITE));
    if (!passes_gate(0) || RARELY(!(object = pool_alloc_hit(pool))))
        return pool_alloc_miss(pool, CALL_SITE);
    mark_live(pool, object);
    return RARELY(pool->construct) ? construct_object(pool, object) : object;
}

SELDOM static void report_object(const struct kmem_pool *pool, const void *object, bool twice,
                                 uintptr_t site)
{
    struct kmem_report report;

    report_begin(&report, twice ? KMEM_DOUBLE_FREE : KMEM_INVALID_FREE, (uintptr_t)object,
                 twice ? "it is already free" : "not a live object of this pool");
    report.block = twice ? object : NULL;
    report.size = pool->size;
    report_send(&report, site);
}

HOT_INLINE bool pool_free_hit(const struct kmem_pool *pool, void *object)
{
    bool *live = live_flag(pool, object);
    size_t list = pool->list;
    struct cpu_cache *cache;
    lock_token token;

    if (RARELY(!live))
        return false;
    cache = hit_begin(&token);
    if (USUALLY(cache && *live &&
                list_push(cache, list, object, pool->client.item_units, pool->client.item_pages))) {
        count_objects(cache, list, 1);
        *live = false;
        hit_end(token);
        return true;
    }
    hit_end(token);
    return false;
}

OUT_OF_LINE static void lock_and_put(struct kmem_pool *pool, void *object, uintptr_t site)
{
    uintptr_t slab = (uintptr_t)slab_of(pool, object);
    const struct block *merged = NULL;
    const struct extent *segment;
    lock_token token;
    size_t in_depot;
    bool *live, cached;

    usage_ends(USAGE_POOL, (uintptr_t)object, 0);
    take_lock();
    in_depot = depot_bytes();
    segment = segment_at(slab);
    live = segment ? live_flag(pool, object) : NULL;
    if (!live || !*live) {
        drop_lock();
        report_object(pool, object, live, site);
        return;
    }
    segment_make_known(segment, slab);
    *live = false;
    cached = list_put(cache_enter(&token), pool->list, object);
    cache_leave(&token);
    if (!cached)
        merged = return_to_slab(pool, object);
    unlock_after_free(pool->stride + depot_bytes() - in_depot, merged, site);
}

OUT_OF_LINE static void pool_free_miss(struct kmem_pool *pool, void *object, uintptr_t site)
{
    uintptr_t slab = (uintptr_t)slab_of(pool, object);

    if (object && KMEM_DEBUG)
        debug_free(object, &pool->taken, site);
    else if (object &&
             !((in_known_group(slab) || in_known_chunk(slab)) && pool_free_hit(pool, object)))
        lock_and_put(pool, object, site);
}

void kmem_pool_free(struct kmem_pool *pool, void *object)
{
    if (KMEM_DEBUG || !in_common_span(slab_of(pool, object)) ||
        RARELY(!pool_free_hit(pool, object)))
        pool_free_miss(pool, object, CALL_SITE);
}

SELDOM static bool check_slab(const struct kmem_pool *pool, const struct slab *slab,
                              struct kmem_report *report)
{
    const struct cached *object = slab->free;
    size_t count = 0;

    if (slab->origin + pool->key != (uintptr_t)slab + pool->first || *slab->link != slab)
        return check_failed(report, slab, "a pool's slab was overwritten");
    for (; object && count < pool->capacity; object = object->next, count++) {
        if (!cached_intact(object)) {
            diagnose_damage(report, row_holding((uintptr_t)object), (uintptr_t)object);
            return false;
        }
    }
    return (!object && count == slab->free_count) ||
           check_failed(report, slab, "a slab and its free list disagree");
}

SELDOM static bool check_pools(struct kmem_report *report)
{
    for (size_t slot = 0; slot < KMEM_MAX_POOLS; slot++) {
        const struct kmem_pool *pool = pool_at(slot);
        size_t count = 0;

        for (const struct slab *slab = pool ? pool->partial : NULL; slab; slab = slab->next) {
            if (++count > pool->slabs)
                return check_failed(report, slab, "a pool's slab was overwritten");
            if (!check_slab(pool, slab, report))
                return false;
        }
    }
    return true;
}

SELDOM static void lay_out_slabs(struct kmem_pool *pool)
{
    size_t stride = ceil_to(greater(pool->size, sizeof(struct cached)), pool->align);
    size_t slab = KMEM_PAGE, most;

    while (slab < 16 * stride && (slab < MAX_SLAB || slab < 8 * stride))
        slab *= 2;
    most = (slab - HEADER - sizeof(struct slab)) / (stride + sizeof(bool));
    pool->stride = stride;
    pool->client.item_units = stride / UNIT;
    pool->client.item_pages = slab / KMEM_PAGE;
    pool->slab_mask = -slab;
    pool->first = (uint32_t)ceil_to(sizeof(struct slab) + most, pool->align);
    pool->capacity = (uint32_t)lesser(most, (slab - HEADER - pool->first) / stride);
    pool->key = scramble((uintptr_t)pool);
    pool->reciprocal = ~(uint64_t)0 / stride + 2;
    pool->bound = pool->reciprocal * stride * pool->capacity;
}

static bool give_a_list(struct kmem_pool *pool)
{
    size_t slot = 0;

    while (slot < KMEM_MAX_POOLS && pool_slots[slot])
        slot++;
    if (slot == KMEM_MAX_POOLS)
        return false;
    pool_slots[slot] = &pool->client;
    pool->list = BLOCK_LISTS + slot;
    item_notes.clients = pool_slots;
    upcalls.retire_objects = retire_objects;
    upcalls.check_pools = check_pools;
    return true;
}

SELDOM struct kmem_pool *kmem_pool_create(const char *name, size_t size, size_t align,
                                          void (*construct)(void *object))
{
    struct kmem_pool *pool;

    align = align ? align : UNIT;
    if (!one_bit_set(align) || greater(size, align) > KMEM_MAX_POOL_OBJECT)
        return NULL;
    pool = alloc_own(sizeof *pool, UNIT, 0, CALL_SITE);
    if (!pool)
        return NULL;
    fill_bytes(pool, 0, sizeof *pool);
    for (size_t i = 0; name && name[i] && i + 1 < sizeof pool->name; i++)
        pool->name[i] = name[i];
    pool->size = size;
    pool->align = greater(align, sizeof(void *));
    pool->construct = construct;
    lay_out_slabs(pool);

    take_lock();
    if (!give_a_list(pool)) {
        own_free(pool);
        pool = NULL;
    }
    unlock_and_report(CALL_SITE);
    return pool;
}

SELDOM static void unlock_and_send_leak(const struct kmem_pool *pool, uintptr_t site)
{
    struct kmem_report report;

    report_begin(&report, KMEM_LEAK, (uintptr_t)pool, "a pool was destroyed with objects live");
    report.count = pool->taken;
    report.size = pool->taken * pool->size;
    unlock_and_send(&report, site);
}

SELDOM int kmem_pool_destroy(struct kmem_pool *pool)
{
    struct cpu_cursor cursor;

    if (!pool)
        return KMEM_OK;
    take_lock();
    /* Nobody is using the pool, so even another CPU's list for it can be closed from here. */
    for (struct cpu_cache *cache = &shared_cache; cache; cache = cache_after(cache, &cursor)) {
        list_close(cache, pool->list);
        let_others_in();
    }
    for (; depot_top(pool->list); let_others_in())
        merge_list_step(pool->list);
    if (pool->taken) {
        unlock_and_send_leak(pool, CALL_SITE);
        return KMEM_ERR_BUSY;
    }
    pool_slots[pool->list - BLOCK_LISTS] = NULL;
    unlock_after_free(sizeof *pool, own_free(pool), CALL_SITE);
    return KMEM_OK;
}

SELDOM bool pool_stats_at(size_t slot, struct kmem_pool_stats *stats)
{
    const struct kmem_pool *pool;
    struct cpu_cursor cursor;
    size_t cached = 0;

    take_lock();
    for (const struct cpu_cache *cache = &shared_cache; cache && pool_at(slot);
         cache = cache_after(cache, &cursor)) {
        cached += RACY_READ(cache->objects[slot]);
        let_others_in();
    }
    pool = pool_at(slot);
    if (pool) {
        size_t taken = RACY_READ(pool->taken);

        copy_bytes(stats->name, pool->name, sizeof stats->name);
        stats->object_size = pool->size;
        stats->live = taken - lesser(taken, cached + pool->client.in_depot);
        stats->backed = KMEM_DEBUG ? taken * pool->size : pool->slabs * -pool->slab_mask;
    }
    drop_lock();
    return pool;
}

struct kmem_pool_stats kmem_pool_stats(const struct kmem_pool *pool)
{
    struct kmem_pool_stats stats;

    pool_stats_at(pool->list - BLOCK_LISTS, &stats);
    return stats;
}
