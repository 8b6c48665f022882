#include "caches.h"
#include "../policy/tuning.h"

typedef char header_fits[sizeof(struct cpu_header) <= CACHE_OFFSET ? 1 : -1];
typedef char
    cache_fits[CACHE_OFFSET + sizeof(struct cpu_cache) <= sizeof(struct kmem_cpu) ? 1 : -1];

/* Enough for the most that a CPU can hold, in the smallest blocks or in the shortest chains. */
#define MOST_DRAINS ((unsigned)(GENEROUS_BUDGET / UNIT / SEND_STEP + LIST_COUNT))

struct cpu_cache *cache_after(const struct cpu_cache *cache, struct cpu_cursor *cursor)
{
    return cache_of(cache == &shared_cache ? cpus_first(cursor) : cpus_next(cursor));
}

/* Returns whether the lists are now empty. */
static bool drain_some(struct kmem_cpu *cpu)
{
    for (size_t turns = DRAIN_STEP; turns; turns--)
        if (lists_drain_step(cache_of(cpu)))
            return true;
    return false;
}

static void recall_cached_frames(struct kmem_cpu *cpu, bool for_good)
{
    struct cpu_header *header = (struct cpu_header *)cpu;

    if (header->recall_frames) {
        header->recall_frames(header, for_good);
        let_others_in();
    }
}

SELDOM void lists_attach(struct kmem_cpu *cpu)
{
    upcalls.drain_cpu = drain_some;
    cpus_add(cpu);
    allowances_share_out();
}

SELDOM void lists_detach(struct kmem_cpu *cpu)
{
    while (!drain_some(cpu))
        let_others_in();
    recall_cached_frames(cpu, true);
    cpus_remove(cpu);
    allowances_share_out();
}

void lists_drain_others(void)
{
    lock_token token;
    struct cpu_cursor cursor;
    size_t own;

    if (!KMEM_PER_CPU)
        return;
    for (struct kmem_cpu *cpu = cpus_first(&cursor); cpu; cpu = cpus_next(&cursor))
        recall_cached_frames(cpu, false);
    if (!KMEM_HAS_INTERRUPT)
        return;
    own = cache_enter(&token)->allowance.units * UNIT;
    cache_leave(&token);
    if (allowances_bytes() == own)
        return;
    drop_lock();
    cpus_drain(MOST_DRAINS, KMEM_MAY_WAIT());
    take_lock();
}
