/* The three experiments, at full size where the machine has the memory. */
#include "../bench/experiments.h"
#include "test.h"

static const struct subject kmem = {kmalloc, kfree};

static void require_plain_heap(void)
{
    REQUIRE(gives_back() && !debug_build(), "a port that unmaps, and no red zones");
    REQUIRE(platform_free_memory() >= 32 * MIB, "32 MiB");
}

TEST(experiment_freed_rows_make_one_large_block)
{
    size_t columns = GRID_COLUMNS;
    struct grid_result result;

    require_plain_heap();
    while (GRID_CAP / GRID_COLUMNS * columns > platform_free_memory())
        columns /= 2;
    leave_only(GRID_CAP / GRID_COLUMNS * columns + KMEM_PAGE - 1);
    result = grid_experiment(&kmem, columns);
    test_print("# %zu columns: %zu bytes freed, then %zu in one block\n", columns, result.freed,
               result.largest);
    CHECK(result.freed);
    CHECK_LE(result.freed / 10 * 9, result.largest);
}

TEST(experiment_a_few_survivors_pin_little)
{
    size_t count = platform_free_memory() > 64 * MIB ? NODE_COUNT : NODE_COUNT / 4;
    size_t before = kmem_stats().backed, unasked;
    void *survivors[SURVIVORS];

    require_plain_heap();
    CHECK(survivors_experiment(&kmem, count, survivors));
    unasked = kmem_stats().backed - before;
    kmem_trim();
    test_print("# %zu nodes: %zu bytes backed, and %zu after a trim\n", count, unasked,
               kmem_stats().backed - before);
    CHECK_LE(unasked, kmem_stats().idle_limit);
    CHECK_LE(kmem_stats().backed - before, MIB);
    for (size_t i = 0; i < SURVIVORS; i++)
        kfree(survivors[i]);
}

TEST(experiment_the_break_and_the_backed_bytes)
{
    static const struct {
        size_t brk, backed; /* at most, after a trim, in blocks */
    } bounds[ROW_CASES] = {{1020, 720}, {1020, 2}, {505, 505}};
    static void *row[ROW_BLOCKS];
    char *start = kmem_sbrk(0);
    size_t before = kmem_stats().backed;

    require_plain_heap();
    for (enum row_case which = 0; which < ROW_CASES; which++) {
        CHECK(row_experiment(&kmem, which, row));
        test_print("# %s freed: break +%ld, backed +%zu", row_case_names[which],
                   (char *)kmem_sbrk(0) - start, kmem_stats().backed - before);
        CHECK_LE(kmem_sbrk(0), start + (bounds[which].brk + 120) * ROW_BLOCK);
        kmem_trim();
        test_print("; after a trim +%ld, +%zu\n", (char *)kmem_sbrk(0) - start,
                   kmem_stats().backed - before);
        CHECK_LE(kmem_sbrk(0), start + bounds[which].brk * ROW_BLOCK);
        CHECK_LE(kmem_stats().backed - before, bounds[which].backed * ROW_BLOCK);
        for (size_t i = 0; i < ROW_BLOCKS; i++)
            kfree(row[i]);
        kmem_trim();
    }
}
