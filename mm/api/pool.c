/*
 * Pools. Objects are cut from slabs, which are heap blocks aligned to their own size, so masking an
 * object's address finds its slab. Free objects ride the quick lists just as blocks do, and a valid
 * link guard is what marks one as free.
 */
#include "pool.h"
#include "../debug/debug.h"

#define MAX_SLAB (128 * KIBI) /* unless it takes more to hold a few objects */

struct OVERLAY slab {
    uintptr_t origin;          /* its first object, less its pool's key */
    struct slab *next, **link; /* among the pool's slabs that have free objects */
    struct cached *free;
    size_t free_count;
};

struct kmem_pool {
    size_t index; /* of its quick list */
    void (*construct)(void *object);
    uintptr_t slab_mask;
    uint32_t first, capacity;        /* where a slab's objects begin, and how many it has */
    uint64_t key, reciprocal, bound; /* see slab_holds */
    size_t size, align;
    size_t slabs,
        taken; /* objects that are not in a slab's list; under KMEM_DEBUG, the live ones */
    struct slab *partial;
    char name[32];
};

static struct kmem_pool *pools[KMEM_MAX_POOLS];

HOT_INLINE struct slab *slab_of(const struct kmem_pool *pool, const void *object)
{
    return (struct slab *)((uintptr_t)object & pool->slab_mask);
}

/*
 * `reciprocal` is just over 2^64 / stride. Times the offset of object number k it wraps to k times
 * a small excess, and times any other offset, as from another pool's key, it gives something huge.
 */
HOT_INLINE bool slab_holds(const struct kmem_pool *pool, const struct slab *slab,
                           const void *object)
{
    return ((uintptr_t)object - slab->origin - pool->key) * pool->reciprocal < pool->bound;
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

static struct block *return_to_slab(size_t index, struct cached *object)
{
    struct kmem_pool *pool = pools[index - BLOCK_LISTS];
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
    return heap_discard(&main_heap, block_of(slab));
}

static struct slab *slab_create(const struct kmem_pool *pool, uintptr_t site)
{
    struct slab *slab = alloc_own(-pool->slab_mask - HEADER, -pool->slab_mask, site);
    size_t stride = list_item_bytes(pool->index);
    struct cached *head = NULL;

    if (!slab)
        return NULL;
    for (size_t i = pool->capacity; i--;) {
        struct cached *object = (struct cached *)((char *)slab + pool->first + i * stride);

        cached_link(object, head);
        head = object;
    }
    slab->origin = (uintptr_t)head - pool->key;
    slab->free = head;
    slab->free_count = pool->capacity;
    return slab;
}

/* A slab's free objects are a ready-made chain. Needs the lock. */
static struct cached *take_object(struct kmem_pool *pool, lock_token *token)
{
    for (;;) {
        lock_token cpu;
        struct cached *object = quick_take(cache_enter(&cpu), pool->index);
        struct slab *slab = pool->partial;

        cache_leave(&cpu);
        if (object || !slab)
            return object;
        if (depot_is_full()) {
            merge_depot(SIZE_MAX, token);
            continue;
        }
        depot_put(pool->index, slab->free, slab->free_count);
        pool->taken += slab->free_count;
        slab->free = NULL;
        slab->free_count = 0;
        slab_unlist(slab);
    }
}

/* Gives the pool a new slab, less the object that this returns. Needs the lock. */
static struct cached *adopt_slab(struct kmem_pool *pool, struct slab *slab)
{
    struct cached *object = slab->free;

    slab->free = object->next; /* NOLINT(*NullDereference): a slab holds at least seven */
    slab->free_count--;
    pool->taken++;
    pool->slabs++;
    slab_enlist(pool, slab);
    return object;
}

OUT_OF_LINE static void *construct(const struct kmem_pool *pool, void *object)
{
    if (object && pool->construct)
        pool->construct(object);
    return object;
}

OUT_OF_LINE static void *pool_alloc_miss(struct kmem_pool *pool, uintptr_t site)
{
    for (struct slab *slab = NULL;;) {
        lock_token token = KMEM_LOCK();
        struct cached *object = take_object(pool, &token);

        /* Only freeing an object frees a slab, so one that is not needed after all goes now. */
        if (slab && object)
            heap_discard(&main_heap, block_of(slab));
        else if (slab)
            object = adopt_slab(pool, slab);
        unlock_and_report(token, site);
        if (object) {
            object->guard = 0;
            return construct(pool, object);
        }
        slab = slab_create(pool, site);
        /* Reclaim may have found objects for this pool, though no room for a slab. */
        if (!slab && !RACY_READ(pool->partial))
            return NULL;
    }
}

void *kmem_pool_alloc(struct kmem_pool *pool)
{
    lock_token token;
    struct cpu_cache *cache;
    struct cached *object;

    if (KMEM_DEBUG)
        return construct(pool, debug_alloc(pool->size, pool->align, 0, &pool->taken, CALL_SITE));
    cache = hit_begin(&token);
    object = USUALLY(cache) ? cache->head[pool->index] : NULL;
    if (RARELY(!object || !cached_intact(object))) {
        hit_end(token);
        return pool_alloc_miss(pool, CALL_SITE);
    }
    list_pop(cache, pool->index);
    object->guard = 0;
    hit_end(token);
    return RARELY(pool->construct) ? construct(pool, object) : object;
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
    lock_token token;
    struct cpu_cache *cache = hit_begin(&token);

    if (USUALLY(cache && !cached_intact(object) && list_push(cache, pool->index, object))) {
        hit_end(token);
        return true;
    }
    hit_end(token);
    return false;
}

OUT_OF_LINE static void pool_free_miss(struct kmem_pool *pool, void *object, uintptr_t site)
{
    const struct slab *slab = slab_of(pool, object);
    const struct block *merged = NULL;
    lock_token token, cpu;
    size_t bytes = 0;
    bool cached;

    if (!object)
        return;
    if (KMEM_DEBUG) {
        debug_free(object, &pool->taken, site);
        return;
    }
    if (!word_is_readable((uintptr_t)slab) || !slab_holds(pool, slab, object)) {
        report_object(pool, object, false, site);
        return;
    }
    if (cached_intact(object)) {
        report_object(pool, object, true, site);
        return;
    }
    if (pool_free_hit(pool, object))
        return;
    token = KMEM_LOCK();
    cached = quick_put(cache_enter(&cpu), pool->index, object, &bytes);
    cache_leave(&cpu);
    if (!cached && (merged = return_to_slab(pool->index, object)))
        bytes = -pool->slab_mask;
    unlock_after_free(bytes, merged, token, site);
}

void kmem_pool_free(struct kmem_pool *pool, void *object)
{
    const struct slab *slab = slab_of(pool, object);

    if (KMEM_DEBUG || RARELY(!in_common_span(slab) || !slab_holds(pool, slab, object) ||
                             !pool_free_hit(pool, object)))
        pool_free_miss(pool, object, CALL_SITE);
}

SELDOM static void lay_out_slabs(struct kmem_pool *pool, uint32_t stride)
{
    size_t slab = KMEM_PAGE;

    while (slab < 16 * (size_t)stride && (slab < MAX_SLAB || slab < 8 * (size_t)stride))
        slab *= 2;
    pool->slab_mask = -slab;
    pool->first = (uint32_t)ceil_to(sizeof(struct slab), pool->align);
    pool->capacity = (uint32_t)(slab - HEADER - pool->first) / stride;
    pool->key = scramble((uintptr_t)pool);
    pool->reciprocal = UINT64_MAX / stride + 2;
    pool->bound = pool->reciprocal * stride * pool->capacity;
}

SELDOM struct kmem_pool *kmem_pool_create(const char *name, size_t size, size_t align,
                                          void (*constructor)(void *object))
{
    struct kmem_pool *pool;
    size_t slot = 0;
    uint32_t stride;
    lock_token token;

    align = align ? align : UNIT;
    if (!one_bit_set(align) || greater(size, align) > KMEM_MAX_POOL_OBJECT)
        return NULL;
    pool = alloc_own(sizeof *pool, UNIT, CALL_SITE);
    if (!pool)
        return NULL;
    fill_bytes(pool, 0, sizeof *pool);
    for (size_t i = 0; name && name[i] && i + 1 < sizeof pool->name; i++)
        pool->name[i] = name[i];
    pool->size = size;
    pool->align = greater(align, sizeof(void *));
    pool->construct = constructor;
    stride = (uint32_t)ceil_to(greater(size, sizeof(struct cached)), pool->align);
    lay_out_slabs(pool, stride);

    token = KMEM_LOCK();
    while (slot < KMEM_MAX_POOLS && pools[slot])
        slot++;
    if (slot < KMEM_MAX_POOLS) {
        pools[slot] = pool;
        pool->index = BLOCK_LISTS + slot;
        quick.pool_stride[slot] = stride;
        quick.retire_object = return_to_slab;
    } else {
        heap_discard(&main_heap, block_of(pool));
        pool = NULL;
    }
    unlock_and_report(token, CALL_SITE);
    return pool;
}

/* Nobody is using the pool, so even another CPU's list for it can be touched, under the lock. */
static struct cpu_cache *cache_with_list(size_t index)
{
    struct cpu_cache *cache = &shared_cache;

    while (cache && !cache->capacity[index])
        cache = cache->next;
    return cache;
}

SELDOM int kmem_pool_destroy(struct kmem_pool *pool)
{
    struct kmem_report report;
    struct cpu_cache *cache;
    lock_token token;

    if (!pool)
        return KMEM_OK;
    report_begin(&report, KMEM_LEAK, (uintptr_t)pool, "a pool was destroyed with objects live");
    token = KMEM_LOCK();
    while ((cache = cache_with_list(pool->index)) || depot.top[pool->index]) {
        if (cache && !depot_is_full())
            quick_close(cache, pool->index);
        else
            merge_step(depot.top[pool->index] ? pool->index : last_list_in(depot.stocked));
        lock_breathe(&token);
    }
    report.count = pool->taken;
    report.size = pool->taken * pool->size;
    if (!report.count) {
        pools[pool->index - BLOCK_LISTS] = NULL;
        heap_discard(&main_heap, block_of(pool));
    }
    unlock_and_report(token, CALL_SITE);
    if (!report.count)
        return KMEM_OK;
    report_send(&report, CALL_SITE);
    return KMEM_ERR_BUSY;
}

SELDOM bool pool_stats_at(size_t slot, struct kmem_pool_stats *stats)
{
    lock_token token = KMEM_LOCK();
    const struct kmem_pool *pool = pools[slot];

    if (pool) {
        copy_bytes(stats->name, pool->name, sizeof stats->name);
        stats->object_size = pool->size;
        stats->live = RACY_READ(pool->taken);
        stats->backed = KMEM_DEBUG ? stats->live * pool->size : pool->slabs * -pool->slab_mask;
        for (size_t chain = depot.top[pool->index]; chain; chain = depot.chains[chain].below)
            stats->live -= depot.chains[chain].count;
        for (const struct cpu_cache *cache = &shared_cache; cache; cache = cache->next)
            stats->live -= list_length(cache, pool->index);
    }
    KMEM_UNLOCK(token);
    return pool;
}

struct kmem_pool_stats kmem_pool_stats(const struct kmem_pool *pool)
{
    struct kmem_pool_stats stats;

    pool_stats_at(pool->index - BLOCK_LISTS, &stats);
    return stats;
}

SELDOM bool check_pools(struct kmem_report *report)
{
    for (size_t slot = 0; slot < KMEM_MAX_POOLS && !main_heap.scarred; slot++) {
        for (const struct slab *slab = pools[slot] ? pools[slot]->partial : NULL; slab;
             slab = slab->next) {
            size_t count = 0;

            if (slab->origin + pools[slot]->key != (uintptr_t)slab + pools[slot]->first ||
                *slab->link != slab)
                return check_failed(report, slab, "a pool's slab was overwritten");
            for (const struct cached *object = slab->free; object; object = object->next, count++) {
                if (!cached_intact(object)) {
                    diagnose_damage(report, run_holding((uintptr_t)object), (uintptr_t)object);
                    return false;
                }
            }
            if (count != slab->free_count)
                return check_failed(report, slab, "a slab and its free list disagree");
        }
    }
    return true;
}
