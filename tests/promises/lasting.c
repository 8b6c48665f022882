/* A heap stays tight however often a load comes back, and merging in bulk is as safe as any. */
#include "promise.h"

#define RAM (256 * MIB)

static void *blocks[60000];

static void free_some(size_t from, size_t to)
{
    while (from < to)
        kfree(blocks[from++]);
}

/* Small blocks, of which a few stay, then large ones, and small ones again. */
static void run_in_phases(void)
{
    const size_t kept = 2000, small = 20000, large = 300;

    for (size_t i = 0; i < small; i++)
        blocks[i] = MUST(kmalloc(100));
    shuffle(blocks + kept, small - kept);
    free_some(kept, small);
    for (size_t i = 0; i < 10 * small; i++)
        kfree(MUST(kmalloc(100)));
    for (size_t i = kept; i < kept + large; i++)
        blocks[i] = MUST(kmalloc(6000));
    free_some(kept, kept + large);
    for (size_t i = kept; i < small; i++)
        blocks[i] = MUST(kmalloc(100));
    shuffle(blocks, small);
    free_some(0, small);
}

PROMISE(a_load_that_comes_back_takes_no_more_than_at_first, WINDOWED)
{
    size_t first;

    NEEDS(!build.debug);
    memory_start(RAM);
    cpus_start(1);
    run_in_phases();
    first = kmem_stats().peak;
    for (int pass = 0; pass < 8; pass++)
        run_in_phases();
    CHECK_LE(kmem_stats().peak, first + first / 20);
}

PROMISE(a_block_at_the_break_grows_into_old_memory_first, HOOKS)
{
    void *hole, *buffer;
    size_t backed;

    NEEDS(!build.debug);
    memory_start(RAM);
    hole = MUST(kmalloc(900 * KIB));
    MUST(kmalloc(100 * KIB));
    buffer = MUST(kmalloc(100 * KIB));
    kfree(hole);
    backed = kmem_stats().backed;
    for (size_t size = 100 * KIB; size < 800 * KIB; size += 10 * KIB)
        buffer = MUST(krealloc(buffer, size));
    CHECK_LE(kmem_stats().backed, backed);
}

/* The last of the frees finds that the load has ended. */
static void end_a_load_with(void (*damage)(char *freed))
{
    const size_t count = COUNT_OF(blocks);
    void *victim;

    for (size_t i = 0; i < count; i++)
        blocks[i] = MUST(kmalloc(100));
    for (size_t i = 0; i < count; i++) /* or it would pass for a loop */
        kfree(MUST(kmalloc(100)));
    victim = blocks[count / 2];
    free_some(count / 4, count);
    damage(victim);
    free_some(0, count / 4);
    CHECK(take_reports() >= 1);
    CHECK_LE(kmem_stats().cached, count * 100 / 8);
    for (size_t i = 0; i < count; i++)
        CHECK((blocks[i] = MUST(kmalloc(100))) != victim);
    take_reports();
    free_some(0, count);
}

static void write_after_free(char *freed)
{
    freed[0] ^= 0x40;
}

static void overflow_into(char *freed)
{
    freed[-8] ^= 0x40;
}

PROMISE(a_merge_in_bulk_reports_a_write_after_free, GROWING)
{
    NEEDS(!build.debug);
    memory_start(RAM);
    cpus_start(1);
    count_reports();
    end_a_load_with(write_after_free);
}

PROMISE(a_merge_in_bulk_reports_a_broken_header, GROWING)
{
    NEEDS(!build.debug);
    memory_start(RAM);
    cpus_start(1);
    count_reports();
    end_a_load_with(overflow_into);
}

PROMISE(a_free_with_interrupts_off_merges_nothing_in_bulk, HOOKS)
{
    const size_t count = COUNT_OF(blocks);

    NEEDS(!build.debug);
    memory_start(RAM);
    cpus_start(1);
    for (size_t i = 0; i < count; i++)
        blocks[i] = MUST(kmalloc(100));
    for (size_t i = 0; i < count; i++)
        kfree(MUST(kmalloc(100)));
    interrupts_disable();
    free_some(0, count);
    CHECK_LE(count * 100, kmem_stats().cached);
    kfree(MUST(kmalloc(20000)));
    CHECK_LE(count * 100 / 2, kmem_stats().cached);
}

PROMISE(a_loop_that_builds_and_frees_is_served_from_the_lists, HOOKS)
{
    NEEDS(!build.debug);
    memory_start(RAM);
    cpus_start(1);
    for (int turn = 0; turn < 3; turn++) {
        for (size_t i = 0; i < 1000; i++)
            blocks[i] = MUST(kmalloc(4096));
        free_some(0, 1000);
        CHECK_LE(1000 * KMEM_PAGE, kmem_stats().cached);
    }
}

PROMISE(a_pool_is_destroyed_whatever_another_cpu_has_cached, HOOKS)
{
    struct kmem_pool *pool;

    NEEDS(!build.debug);
    memory_start(RAM);
    cpus_start(build.interrupts_others ? 2 : 1);
    pool = MUST(kmem_pool_create("many", 16, 0, nullptr));
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = MUST(kmem_pool_alloc(pool));
    kfree(MUST(kmalloc(100)));
    MUST(kmalloc(MIB)); /* so that the load does not end */
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        kmem_pool_free(pool, blocks[i]);
    CHECK(kmem_pool_stats(pool).live == 0);
    run_on_cpu(1);
    CHECK(kmem_pool_destroy(pool) == KMEM_OK && kmem_check() == KMEM_OK);
    run_on_cpu(0);
    CHECK(kmem_check() == KMEM_OK);
    CHECK_LE(kmem_stats().cached, 64 * KIB);
}
