/* Memory that is not live goes back, on every port. */
#include "promise.h"

#define RAM (160 * MIB)

static void run_a_small_load(size_t calls)
{
    static void *blocks[300];

    while (calls--) {
        void **slot = &blocks[random_below(COUNT_OF(blocks))];

        kfree(*slot);
        *slot = MUST(kmalloc(32 + random_below(200)));
    }
}

static void check_bursts_of(size_t size)
{
    void *chain = nullptr;

    for (int burst = 0; burst < 3; burst++) {
        CHECK(chain_grow(&chain, size, RAM / 3 / size) == RAM / 3 / size);
        chain_free(&chain);
    }
    run_a_small_load(700000);
    CHECK_LE(memory_used(), kmem_stats().idle_limit + MIB);
}

PROMISE(bursts_leave_no_more_than_the_idle_limit, GROWING)
{
    memory_start(RAM);
    cpus_start(1);
    kmem_set_idle_limit(5 * MIB);
    check_bursts_of(330 * KIB);
    if (!build.debug)
        check_bursts_of(7000);
}

PROMISE(a_load_that_swings_past_the_idle_limit_keeps_its_pages, HOOKS)
{
    const size_t count = 200000;
    void *chain = nullptr;

    NEEDS(!build.debug);
    memory_start(RAM);
    cpus_start(1);
    kmem_set_idle_limit(2 * MIB);
    for (int turn = 0; turn < 6; turn++) {
        CHECK(chain_grow(&chain, 100, count) == count);
        chain_free(&chain);
        run_a_small_load(count / 4);
        if (turn)
            CHECK_LE(count * 100, memory_used());
    }
}

PROMISE(what_other_cpus_did_before_a_swing_does_not_end_its_grace, HOOKS)
{
    const size_t count = 200000, cpus = 32;
    void *chain = nullptr;

    NEEDS(build.per_cpu && !build.debug);
    memory_start(RAM);
    cpus_start(cpus);
    kmem_set_idle_limit(4 * MIB);
    for (size_t i = 0; i < cpus * count / 4; i++) {
        run_on_cpu(i % cpus);
        kfree(MUST(kmalloc(64)));
    }
    for (int turn = 0; turn < 3; turn++) {
        CHECK(chain_grow(&chain, 100, count) == count);
        chain_free(&chain);
    }
    for (size_t i = 0; i < count / 4; i++) {
        run_on_cpu(i % cpus);
        kfree(MUST(kmalloc(64)));
    }
    CHECK_LE(count * 100, memory_used());
}

PROMISE(a_heap_that_once_filled_ram_gives_its_frames_up, TABLES)
{
    size_t frames;

    memory_start(20 * MIB);
    frames = kmem_frame_stats().free;
    for (size_t size = 200; size < MIB; size *= 13) {
        void *chain = nullptr;
        static void *taken[20 * MIB / KMEM_PAGE];
        size_t count = 0;

        CHECK(chain_grow(&chain, size, SIZE_MAX));
        chain_free(&chain);
        for (uint64_t frame; (frame = kmem_frame_alloc()) != KMEM_NO_FRAME;)
            taken[count++] = (void *)frame;
        CHECK_LE(frames - 32, count);
        shuffle(taken, count);
        while (count)
            kmem_frame_free((uintptr_t)taken[--count]);
    }
}

static void churn_mappings(unsigned flags)
{
    void *mappings[20] = {nullptr};

    for (int turn = 0; turn < 3000; turn++) {
        void **slot = &mappings[random_below(COUNT_OF(mappings))];

        CHECK(!*slot || kmem_unmap(*slot) == KMEM_OK);
        *slot = MUST(kmem_map(random_size(KMEM_PAGE, 256 * KIB), flags));
    }
    for (size_t i = 0; i < COUNT_OF(mappings); i++)
        CHECK(kmem_unmap(mappings[i]) == KMEM_OK);
}

PROMISE(mappings_that_come_and_go_use_nothing_up, WINDOWED)
{
    hooks.unmap = build.flushes ? hooks.unmap : nullptr;
    memory_start(36 * MIB);
    churn_mappings(KMEM_WRITE | KMEM_GUARD);
    churn_mappings(KMEM_WRITE);
    if (supply == TABLES)
        churn_mappings(KMEM_WRITE | KMEM_LAZY);
    kmem_trim();
    CHECK_LE(memory_used(), build.flushes ? 256 * KIB : 18 * MIB);
}

PROMISE(blocks_made_from_scattered_frames_give_them_up, TABLES)
{
    static void *taken[64 * MIB / KMEM_PAGE];
    size_t frames, count = 0, blocks;

    memory_start(64 * MIB);
    cpus_start(1);
    frames = kmem_frame_stats().free;
    for (uint64_t frame; (frame = kmem_frame_alloc()) != KMEM_NO_FRAME;)
        taken[count++] = (void *)frame;
    for (size_t i = 0; i < count; i += 2)
        kmem_frame_free((uintptr_t)taken[i]);
    for (blocks = 0; (taken[2 * blocks] = kmalloc(100000)); blocks++)
        continue;
    CHECK_LE(28 * MIB, blocks * 100000);
    for (size_t i = 0; i < blocks; i++) {
        kfree(taken[2 * (i * 7919 % blocks)]);
        if (i % 16 == 0)
            kmem_trim();
    }
    for (size_t i = 1; i < count; i += 2)
        kmem_frame_free((uintptr_t)taken[i]);
    kmem_trim();
    CHECK_LE(frames - 64, kmem_frame_stats().free);
    CHECK(kmem_check() == KMEM_OK);
}

/* A gap of just under a page looks worth giving back, and never is. */
PROMISE(gaps_that_hold_no_page_are_not_swept_again_and_again, HOOKS)
{
    static void *gaps[5000], *others[5000];

    NEEDS(!build.debug);
    memory_start(RAM);
    kmem_set_idle_limit(MIB);
    for (size_t i = 0; i < COUNT_OF(gaps); i++) {
        gaps[i] = MUST(kmalloc(KMEM_PAGE - 40));
        MUST(kmalloc(100));
        others[i] = MUST(kmalloc(KMEM_PAGE - 40));
        MUST(kmalloc(100));
    }
    for (size_t i = 0; i < COUNT_OF(gaps); i++)
        kfree(gaps[i]);
    locks_taken = 0;
    for (size_t i = 0; i < COUNT_OF(others); i++)
        kfree(others[i]);
    CHECK_LE(locks_taken, 20 * COUNT_OF(others));
}
