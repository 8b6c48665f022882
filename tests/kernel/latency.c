/* The bound on interrupts off. It needs the watching port, and a clock that counts instructions. */
#include "../bench/experiments.h"
#include "../bench/watch_port.h"
#include "../suite/model.h"
#include "apic.h"

#define BOUND 20000

static void start_watching(void)
{
    REQUIRE(interrupts_off_longest && platform_free_memory() > 700 * MIB, "the watching port");
    timer_set_period(0);
    interrupts_off_longest = 0;
}

static void check_bound(void)
{
    kmem_trim();
    test_print("# longest stretch: %lu\n", interrupts_off_longest);
    CHECK_LE(interrupts_off_longest, BOUND);
}

TEST(latency_with_a_million_blocks)
{
    static const struct subject kmem = {kmalloc, kfree};
    void *survivors[SURVIVORS];

    start_watching();
    CHECK(survivors_experiment(&kmem, NODE_COUNT, survivors));
    for (size_t i = 0; i < SURVIVORS; i++)
        kfree(survivors[i]);
    check_bound();
}

TEST(latency_with_huge_requests)
{
    void *block, *obstacle;

    start_watching();
    block = MUST(kzalloc(200 * MIB - 100));
    obstacle = MUST(kmalloc_aligned(2 * MIB, 64 * MIB));
    block = MUST(krealloc(block, 400 * MIB));
    CHECK(!kmalloc(700 * MIB));
    kfree(MUST(krealloc(block, 10)));
    kfree(obstacle);
    CHECK(kmem_sbrk(300 * MIB) != (void *)-1 && kmem_sbrk(-300 * (intptr_t)MIB) != (void *)-1);
    kmem_unmap(MUST(kmem_map(300 * MIB, KMEM_WRITE)));
    block = MUST(kmem_map(64 * GIB, KMEM_WRITE | KMEM_LAZY));
    kmem_protect(block, KMEM_READ);
    kmem_unmap(block);
    kmem_frames_free(kmem_frames_alloc(100000, 2 * MIB, KMEM_NO_LIMIT), 100000);
    check_bound();
}

TEST(latency_with_every_size_and_many_holes)
{
    void *kept = nullptr, *freed = nullptr;

    start_watching();
    for (size_t i = 0; i < 20000; i++) {
        chain_grow(&kept, 8, 1);
        chain_grow(&freed, 8 + i * 16 % 16000, 1);
    }
    chain_free(&freed);
    chain_grow(&freed, 8000, 5000);
    chain_free(&freed);
    kmem_trim();
    CHECK(kmem_stats().backed);
    leave_only(MIB);
    for (size_t size = 64 * KIB; size >= 8; size /= 2)
        chain_grow(&freed, size, SIZE_MAX);
    chain_free(&freed);
    chain_free(&kept);
    check_bound();
}

TEST(latency_with_pools_and_the_model)
{
    struct model model = {nullptr, 3 * MIB, false, random_start(0), 0, {{nullptr, 0, 0}}};
    void **chain = nullptr, **object;
    struct kmem_pool *pool;

    start_watching();
    pool = MUST(kmem_pool_create("latency", 16, 0, nullptr));
    for (size_t i = 0; i < 300000; i++, chain = object)
        *(object = MUST(kmem_pool_alloc(pool))) = chain;
    for (; (object = chain); kmem_pool_free(pool, object))
        chain = *object;
    kmem_pool_destroy(pool);
    for (int step = 0; step < 100000; step++)
        model_step(&model);
    model_finish(&model);
    check_bound();
}

/* Frees the block that the walk stands at and the next, so that its cursor is merged away. */
static bool merge_at_the_cursor(const struct kmem_block *block, void *context)
{
    void **pair = context;

    if (block->address == pair[0]) {
        kfree(pair[0]);
        kfree(pair[1]);
        kmem_trim();
        pair[0] = nullptr;
    }
    return true;
}

TEST(latency_of_a_walk_whose_blocks_are_merged)
{
    void *chain = nullptr, *pair[2];

    start_watching();
    CHECK_EQ(chain_grow(&chain, 40, 150000), 150000);
    pair[0] = MUST(kmalloc(9000));
    pair[1] = MUST(kmalloc(9000));
    chain_grow(&chain, 9000, 3);
    kmem_walk(merge_at_the_cursor, pair);
    CHECK(!pair[0]);
    chain_free(&chain);
    check_bound();
}

/* The CPUs never run, so nothing may wait for them while they are attached. */
TEST(latency_of_statistics_on_many_cpus)
{
    enum {
        CPUS = 100
    };
    struct kmem_cpu *cpus;

    start_watching();
    cpus = MUST(kmalloc_aligned(CPUS * sizeof *cpus, alignof(struct kmem_cpu)));
    kmem_set_idle_limit(GIB);
    for (size_t size = 8; size < 4 * KIB; size += KMEM_ALIGN)
        kfree(MUST(kmalloc(size)));
    for (size_t i = 0; i < CPUS; i++)
        kmem_cpu_attach(&cpus[i]);
    EXPECT(kmem_stats().cached > 0);
    for (size_t i = 0; i < CPUS; i++)
        kmem_cpu_detach(&cpus[i]);
    kfree(cpus);
    check_bound();
}
