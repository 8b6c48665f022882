/* Many CPUs at once, or many threads. */
#include "model.h"
#include "sites.h"

#define MAX_WORKERS 64
#define RING_SLOTS  512

static struct model models[MAX_WORKERS];
static size_t steps_each;

static void require_cpus(void)
{
    REQUIRE(platform_cpus() > 1, "several CPUs");
    REQUIRE(platform_free_memory() > (16 + platform_cpus()) * MIB, "more memory");
}

/* Spread over the CPUs. */
static size_t share_of(size_t operations)
{
    return operations / platform_cpus() / (debug_build() ? 20 : 1);
}

static void prepare_models(size_t max_size, bool may_run_out, size_t operations)
{
    for (unsigned cpu = 0; cpu < platform_cpus(); cpu++)
        models[cpu] =
            (struct model){nullptr, max_size, may_run_out, random_start(cpu), 0, {{nullptr, 0, 0}}};
    steps_each = share_of(operations);
}

static void run_own_model(unsigned cpu)
{
    for (size_t step = 0; step < steps_each; step++)
        model_step(&models[cpu]);
}

static void finish_next_model(unsigned cpu)
{
    model_finish(&models[(cpu + 1) % platform_cpus()]);
}

TEST(smp_private_work)
{
    size_t in_use = kmem_stats().in_use;

    require_cpus();
    prepare_models(12 * KIB, false, 2000000);
    platform_on_all_cpus(run_own_model);
    platform_on_all_cpus(finish_next_model);
    CHECK_EQ(kmem_stats().in_use, in_use);
}

static void run_model_and_meddle(unsigned cpu)
{
    for (size_t step = 1; step <= steps_each; step++) {
        model_step(&models[cpu]);
        if (step % 4096 == 0)
            kmem_trim();
        if (step % 4096 == 1000)
            kmem_unmap(kmem_map(3 * KMEM_PAGE, KMEM_WRITE));
        if (step % 4096 == 2000)
            EXPECT(kmem_check() == KMEM_OK);
    }
    model_finish(&models[cpu]);
}

TEST(smp_while_the_heap_grows_shrinks_and_runs_out)
{
    size_t refusals = 0;

    require_cpus();
    REQUIRE(gives_back(), "a port that unmaps");
    leave_only(debug_build() ? MIB / 2 : 2 * MIB);
    kmem_set_idle_limit(MIB);
    prepare_models(2 * MIB, true, 200000);
    platform_on_all_cpus(run_model_and_meddle);
    for (unsigned cpu = 0; cpu < platform_cpus(); cpu++)
        refusals += models[cpu].refusals;
    CHECK(refusals);
}

/* Each even CPU only allocates, and the odd one after it only frees. */
static struct ring {
    alignas(64) size_t made;
    alignas(64) size_t used;
    void **slots;
} rings[MAX_WORKERS / 2];

static size_t peak_backed;
static struct kmem_pool *passed_pool;

static size_t passed_size(size_t number)
{
    return 16 + number * 2654435761 % 500;
}

static void produce(struct ring *ring)
{
    for (size_t i = 0; i < steps_each; i++) {
        size_t size = passed_pool ? 64 : passed_size(i);
        void *p = passed_pool ? kmem_pool_alloc(passed_pool) : kmalloc(size);

        if (EXPECT(p))
            pattern_fill(p, size, i);
        while (i - __atomic_load_n(&ring->used, __ATOMIC_ACQUIRE) == RING_SLOTS)
            platform_relax();
        ring->slots[i % RING_SLOTS] = p;
        __atomic_store_n(&ring->made, i + 1, __ATOMIC_RELEASE);
        if (ring == rings && i % 1024 == 0 && kmem_stats().backed > peak_backed)
            peak_backed = kmem_stats().backed;
    }
}

static void consume(struct ring *ring)
{
    for (size_t i = 0; i < steps_each; i++) {
        void *p;

        while (__atomic_load_n(&ring->made, __ATOMIC_ACQUIRE) == i)
            platform_relax();
        p = ring->slots[i % RING_SLOTS];
        EXPECT(p && pattern_holds(p, passed_pool ? 64 : passed_size(i), i));
        if (passed_pool)
            kmem_pool_free(passed_pool, p);
        else
            kfree(p);
        __atomic_store_n(&ring->used, i + 1, __ATOMIC_RELEASE);
    }
}

static void produce_or_consume(unsigned cpu)
{
    if (cpu % 2)
        consume(&rings[cpu / 2]);
    else if (cpu + 1 < platform_cpus())
        produce(&rings[cpu / 2]);
}

static void pass_blocks_along(size_t operations)
{
    size_t pairs = platform_cpus() / 2, before = kmem_stats().backed;
    size_t most_live = pairs * (RING_SLOTS + 1) * 516;

    for (size_t i = 0; i < pairs; i++)
        rings[i] = (struct ring){0, 0, MUST(kcalloc(RING_SLOTS, sizeof(void *)))};
    steps_each = share_of(operations);
    peak_backed = 0;
    platform_on_all_cpus(produce_or_consume);
    for (size_t i = 0; i < pairs; i++)
        kfree(rings[i].slots);
    if (!debug_build())
        CHECK_LE(peak_backed, before + 2 * most_live + 2 * MIB * platform_cpus());
}

TEST(smp_producers_and_consumers)
{
    require_cpus();
    passed_pool = nullptr;
    pass_blocks_along(2000000);
}

TEST(smp_pool_objects_change_hands)
{
    require_cpus();
    passed_pool = MUST(kmem_pool_create("passed", 64, 0, nullptr));
    pass_blocks_along(400000);
    CHECK_EQ(kmem_pool_destroy(passed_pool), KMEM_OK);
}

static void *shared_block;

static void fill_and_free_on_cpu_1(unsigned cpu)
{
    for (size_t size = 8; cpu == 1 && size < 9000; size += size / 2) {
        void *chain = nullptr;

        chain_grow(&chain, size, 200 * KIB / size);
        chain_free(&chain);
    }
}

TEST(smp_an_idle_cpu_strands_little)
{
    size_t got;

    require_cpus();
    leave_only(4 * MIB);
    platform_on_all_cpus(fill_and_free_on_cpu_1);
    got = chain_grow(&shared_block, 1000, SIZE_MAX);
    /* All that this CPU could not get at is still cached. */
    CHECK_LE(kmem_stats().cached, 512 * KIB);
    CHECK_LE(2 * MIB / (1000 + block_overhead()), got);
    chain_free(&shared_block);
}

static void free_again_on_cpu_1(unsigned cpu)
{
    if (cpu == 1)
        faulty_site(shared_block);
}

TEST(smp_double_free_from_another_cpu)
{
    const struct kmem_report *report;

    require_cpus();
    shared_block = MUST(allocating_site(80));
    freeing_site(shared_block);
    platform_on_all_cpus(free_again_on_cpu_1);
    CHECK_REPORT(report, KMEM_DOUBLE_FREE, shared_block, faulty_site);
    CHECK(!debug_build() || NAMES(report->freed, freeing_site));
    shared_block = nullptr;
}

static void touch_every_page(unsigned cpu)
{
    for (size_t page = 0; page < 64; page++) {
        char *byte = (char *)shared_block + page * KMEM_PAGE + cpu;

        if (EXPECT(!platform_faults(byte, WRITES)))
            *byte = (char)(cpu + 1);
    }
}

TEST(smp_lazy_pages_touched_at_once)
{
    require_cpus();
    REQUIRE(gives_back(), "a port that unmaps");
    shared_block = MUST(kmem_map(64 * KMEM_PAGE, KMEM_WRITE | KMEM_LAZY));
    platform_on_all_cpus(touch_every_page);
    for (size_t page = 0; page < 64; page++)
        for (unsigned cpu = 0; cpu < platform_cpus(); cpu++)
            CHECK_EQ(((char *)shared_block)[page * KMEM_PAGE + cpu], cpu + 1);
    kmem_unmap(shared_block);
    shared_block = nullptr;
}
