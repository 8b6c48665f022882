/*
 * Sampling by bytes, for the default build. Points lie at random along the bytes that a CPU hands
 * out, a period apart on average. An allocation that covers one is entered in the ledger, to stand
 * for a period's worth. One of two periods or more always does, and stands for itself.
 *
 * Hits know nothing of this. The gate is shut, which sends each allocation here to be counted, and
 * a sampled one is flagged as not live, so that its free misses.
 */
#include "../policy/alloc.h"
#include "../policy/damage.h"
#include "../policy/haste.h"
#include "../policy/resize.h"
#include "usage.h"

#define MOST_PERIOD ((size_t)1 << 32)

static struct {
    size_t period;
    uint64_t random;
} sampling;

size_t sampling_period(void)
{
    return RACY_READ(sampling.period);
}

/* From 1 to twice the period, less one. Needs the lock. */
static size_t draw_distance(void)
{
    uint64_t roll = scramble(sampling.random += 0x2545f4914f6cdd1d);

    return 1 + (scramble(roll ^ roll >> 29) >> 16) % (2 * sampling.period - 1);
}

/* Moves on by `size` bytes, unless they would cover a point. */
HOT_INLINE bool passes_no_point(struct cpu_cache *cache, size_t size)
{
    size_t rest;

    if (RARELY(__builtin_sub_overflow(RACY_READ(cache->to_next_sample), size, &rest)))
        return false;
    RACY_WRITE(cache->to_next_sample, rest);
    return true;
}

/* Needs the lock. Returns the bytes that the allocation stands for. */
static size_t pass_points(struct cpu_cache *cache, size_t size)
{
    size_t bytes = 0;

    if (size >= 2 * sampling.period)
        return size;
    for (; !passes_no_point(cache, size); bytes += sampling.period)
        RACY_WRITE(cache->to_next_sample, cache->to_next_sample + draw_distance());
    return bytes;
}

/* 0 unless it is to be sampled. */
static uint64_t scale_for(size_t size)
{
    lock_token token;
    struct cpu_cache *cache = hit_begin(&token);
    bool passed = cache && size < 2 * sampling_period() && passes_no_point(cache, size);
    size_t bytes;

    hit_end(token);
    if (USUALLY(passed))
        return 0;
    take_lock();
    cache = cache_enter(&token);
    bytes = sampling.period ? pass_points(cache, size) : 0;
    cache_leave(&token);
    drop_lock();
    return bytes * SCALE_ONE / size;
}

static void flag_as(struct tally *tally, uint8_t *flag, uint8_t value)
{
    tally->flag = flag;
    tally->usual_flag = *flag;
    RACY_WRITE(*flag, value);
}

/* `live` is a pool object's flag. A bare block has no header, and its free always misses. */
static void count_bytes(enum usage_kind kind, uintptr_t address, size_t size, bool *live,
                        uintptr_t site)
{
    uint64_t scale = scale_for(size = greater(size, 1));
    struct tally *tally;

    if (USUALLY(!scale))
        return;
    tally = lock_and_enter(kind, range_at(address, size), scale, site);
    if (tally && live)
        flag_as(tally, (uint8_t *)live, false);
    else if (tally && kind == USAGE_BLOCK && segment_at(address))
        flag_as(tally, &block_of((void *)address)->state, BLOCK_OWN);
    drop_lock();
}

static void count_pages(enum usage_kind kind, uintptr_t address, size_t size, uintptr_t site)
{
    if (kind == USAGE_MAPPING)
        size = ceil_to(address + size, KMEM_PAGE) - address;
    count_bytes(kind, address, size, NULL, site);
}

static void count_object(void *object, size_t size, bool *live, uintptr_t site)
{
    count_bytes(USAGE_POOL, (uintptr_t)object, size, live, site);
}

OUT_OF_LINE static void *alloc_then_count(size_t size, size_t align, unsigned flags, uintptr_t site)
{
    void *p = size <= KMEM_MAX_SIZE ? alloc_any(size, align, flags, site) : NULL;

    if (p)
        count_bytes(USAGE_BLOCK, (uintptr_t)p, size, NULL, site);
    return p;
}

/* A hit, with one subtraction more. */
static void *alloc_counted(size_t size, uintptr_t site)
{
    if (USUALLY(size < RACY_READ(haste.gate))) {
        size_t list = units_for(size);
        lock_token token;
        struct cpu_cache *cache = hit_begin(&token);
        struct cached *item = USUALLY(cache) ? cache->head[list] : NULL;

        if (USUALLY(item && cached_intact(item) && block_state(block_of(item)) == BLOCK_CACHED &&
                    passes_no_point(cache, size))) {
            list_pop(cache, &cache->head[list], list + ONE_CALL, 1);
            block_set_state(block_of(item), BLOCK_USED);
            hit_end(token);
            return item;
        }
        hit_end(token);
    }
    return alloc_then_count(size, UNIT, 0, site);
}

static void count_free(enum usage_kind kind, uintptr_t address, size_t size)
{
    if (kind != USAGE_BLOCK || !is_surely_small_and_live((void *)address))
        usage_strike_out(kind, address, size);
}

static struct tally *sample_at(const void *p)
{
    struct tally *tally = ledger_from(USAGE_BLOCK, (uintptr_t)p);

    return tally && tally->range.start == (uintptr_t)p && tally->kind == USAGE_BLOCK ? tally : NULL;
}

static bool has_block(const void *p)
{
    return sample_at(p) && block_is(row_holding((uintptr_t)p).key, block_of(p), BLOCK_OWN);
}

/* It counts as a free and an allocation, even if it fails. */
static void *resize_counted(const struct live_block *live, size_t size, unsigned ways,
                            uintptr_t site)
{
    void *p = block_payload(live->block), *resized;
    struct tally *sample = sample_at(p);
    size_t usable = live_usable(live);

    if (sample)
        ledger_remove(sample);
    resized = unlock_and_resize(live, size, ways, site);
    count_bytes(USAGE_BLOCK, (uintptr_t)(resized ? resized : p), resized ? size : usable, NULL,
                site);
    return resized;
}

static const struct sampler the_sampler = {alloc_counted, alloc_then_count, count_object,
                                           resize_counted, has_block};

/* Needs the lock. */
static void set_upcalls(bool on)
{
    RACY_WRITE(upcalls.usage_ends, on ? count_free : NULL);
    RACY_WRITE(upcalls.usage_begins, on ? count_pages : NULL);
    RACY_WRITE(upcalls.sampler, on ? &the_sampler : NULL);
    haste_set_gate();
}

SELDOM static int start_sampling(size_t period, uintptr_t site)
{
    struct ledger_room *room = ledger_room() ? NULL : alloc_own(sizeof *room, UNIT, 0, site);
    struct cpu_cursor cursor;

    if (!room && !ledger_room())
        return KMEM_ERR_NO_MEMORY;
    if (room)
        fill_bytes(room, 0, sizeof *room);
    take_lock();
    if (room)
        ledger_set_room(room);
    RACY_WRITE(sampling.period, period);
    set_upcalls(true);
    for (struct cpu_cache *cache = &shared_cache; cache; cache = cache_after(cache, &cursor)) {
        RACY_WRITE(cache->to_next_sample, draw_distance() - 1);
        let_others_in();
    }
    drop_lock();
    return KMEM_OK;
}

/* The upcalls stay until the last flag has been put back. */
SELDOM static int stop_sampling(uintptr_t site)
{
    struct ledger_room *room = ledger_room();

    if (!room)
        return KMEM_OK;
    take_lock();
    RACY_WRITE(sampling.period, 0);
    for (struct tally *tally; (tally = ledger_next(NULL)); let_others_in())
        ledger_remove(tally);
    set_upcalls(false);
    ledger_set_room(NULL);
    unlock_after_free(sizeof *room, own_free(room), site);
    return KMEM_OK;
}

SELDOM int kmem_sample(size_t period)
{
    int error;

    if (period > MOST_PERIOD)
        return KMEM_ERR_TOO_LARGE;
    if (KMEM_DEBUG)
        return KMEM_OK;
    if (!groups_claim())
        return KMEM_ERR_BUSY;
    error = period ? start_sampling(period, CALL_SITE) : stop_sampling(CALL_SITE);
    groups_release();
    return error;
}
