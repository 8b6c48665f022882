/* What many CPUs cache neither overflows the depot nor keeps memory from the others. */
#include "promise.h"

#define RAM (48 * MIB)

static void *items[400000];

static size_t size_of_item(size_t number)
{
    return 24 + number * 7919 % 97 * 16;
}

static void fill_and_empty(size_t count)
{
    for (size_t i = 0; i < count; i++) {
        run_on_cpu(random_below(1000));
        items[i] = MUST(kmalloc(size_of_item(i) / 8 + 8));
        *(size_t *)items[i] = i;
    }
    for (size_t i = 0; i < count; i++) {
        run_on_cpu(random_below(1000));
        CHECK(*(size_t *)items[i] == i);
        kfree(items[i]);
    }
}

PROMISE(the_depot_takes_whatever_many_cpus_free, ANY_SUPPLY)
{
    NEEDS(build.per_cpu);
    memory_start(2 * RAM);
    cpus_start(supply & WINDOWED ? 200 : 45);
    kmem_set_idle_limit(4 * RAM);
    for (int round = 0; round < 2; round++) {
        fill_and_empty(build.debug ? 40000 : COUNT_OF(items));
        CHECK(kmem_check() == KMEM_OK && kmem_count_live().blocks == 0);
    }
}

static void stock_every_list(size_t cpus)
{
    size_t count = 0;

    for (size_t cpu = 0; cpu < cpus; cpu++) {
        run_on_cpu(cpu);
        for (size_t i = 0; i < 4000; i++)
            items[count++] = MUST(kmalloc(24 + i % 20 * 16));
    }
    while (count--) {
        run_on_cpu(count / 4000);
        kfree(items[count]);
    }
}

/* Misses then make each CPU send its own lists to a depot that is crowded already. */
PROMISE(a_crowded_depot_takes_every_cpus_lists, REGION | HOOKS)
{
    const size_t cpus = 50;
    void *table = nullptr;

    NEEDS(build.per_cpu && !build.debug);
    memory_start(16 * RAM);
    cpus_start(cpus);
    CHECK(chain_grow(&table, 20, 1500000) == 1500000);
    stock_every_list(cpus);
    chain_free(&table);
    for (size_t turn = 0; turn < 1000 * cpus; turn++) {
        run_on_cpu(turn);
        MUST(kmalloc(1500));
    }
    CHECK(kmem_check() == KMEM_OK && kmem_count_live().blocks == 1000 * cpus);
}

/* Fills most of RAM, and frees it all in an order that leaves each CPU's lists on many pages. */
static void scatter_over_cpus(struct kmem_pool *pool)
{
    size_t count = 0;

    for (; count < RAM * 2 / 3 / KIB; count++) {
        run_on_cpu(count);
        items[count] = MUST(pool ? kmem_pool_alloc(pool) : kmalloc(size_of_item(count)));
    }
    shuffle(items, count);
    while (count--) {
        run_on_cpu(count);
        if (pool)
            kmem_pool_free(pool, items[count]);
        else
            kfree(items[count]);
    }
}

PROMISE(an_allocation_takes_back_what_idle_cpus_hold, ANY_SUPPLY)
{
    struct kmem_pool *pool;

    NEEDS(build.interrupts_others);
    memory_start(RAM);
    cpus_start(27);
    pool = MUST(kmem_pool_create("scattered", 720, 0, nullptr));
    scatter_over_cpus(nullptr);
    kfree(MUST(kmalloc(RAM / 16 * 15)));
    scatter_over_cpus(pool);
    kfree(MUST(kmalloc_aligned(RAM / 16 * 15, KMEM_PAGE)));
}

PROMISE(a_trim_takes_back_what_idle_cpus_hold, GROWING)
{
    NEEDS(build.interrupts_others);
    memory_start(RAM);
    cpus_start(11);
    scatter_over_cpus(nullptr);
    kmem_trim();
    CHECK(kmem_stats().cached == 0);
    CHECK_LE(memory_used(), 128 * KIB);
}

PROMISE(cpus_that_cannot_be_asked_pin_at_most_the_idle_limit, WINDOWED)
{
    NEEDS(build.per_cpu && !build.interrupts_others);
    memory_start(RAM);
    cpus_start(27);
    scatter_over_cpus(nullptr);
    kmem_trim();
    CHECK_LE(kmem_stats().backed, kmem_stats().idle_limit);
    scatter_over_cpus(MUST(kmem_pool_create("scattered", 720, 0, nullptr)));
    kmem_trim();
    CHECK_LE(kmem_stats().backed, kmem_stats().idle_limit);
}
