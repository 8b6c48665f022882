/* What a free costs where the heap is at its least convenient. */
#include "console.h"
#include "in_kernel.h"
#include "text.h"

#define BLOCKS      65536
#define BLOCK_SIZE  240
#define SAMPLE_STEP 256
#define REGIONS     256
#define REGION_SIZE (64 * KIB)

static void **allocate_blocks(void)
{
    void **blocks = bench_memory(BLOCKS * sizeof *blocks);

    for (size_t i = 0; i < BLOCKS; i++)
        blocks[i] = kmalloc(BLOCK_SIZE);
    return blocks;
}

static uint64_t cost_of_free(void **block)
{
    static const struct operation release = {RELEASE, 0, 0};
    void *scratch = nullptr;
    struct trace trace = {.operations = (struct operation *)&release, .blocks = block};
    uint64_t cost = replay_cost(&trace, 0, 1);

    trace.blocks = &scratch;
    return cost - loop_cost(&trace, 0, 1);
}

/* Frees blocks from all over the heap, and takes each back. The first round only warms up. */
static void measure_frees(const char *label, void **blocks)
{
    const uint64_t rounds = 4;
    uint64_t total = 0;

    for (uint64_t round = 0; round <= rounds; round++) {
        for (size_t i = 0; i < BLOCKS; i += SAMPLE_STEP) {
            uint64_t cost = cost_of_free(&blocks[i]);

            total += round ? cost : 0;
            blocks[i] = kmalloc(BLOCK_SIZE);
        }
    }
    bench_print("%s", label);
    bench_result(total, rounds * BLOCKS / SAMPLE_STEP);
}

static void measure_holes(void)
{
    void **blocks = allocate_blocks();

    measure_frees("whole", blocks);
    for (size_t i = 0; i < BLOCKS; i++)
        if (i % SAMPLE_STEP)
            kfree(blocks[i]);
    kmem_trim();
    measure_frees("holes", blocks);
}

/* Each region is half of its piece of memory, so that no two join. */
static void measure_regions(void)
{
    for (size_t i = 0; i < REGIONS; i++)
        if (kmem_add_region(bench_memory(2 * REGION_SIZE), REGION_SIZE))
            fail("cannot add a region");
    measure_frees("regions", allocate_blocks());
}

/*
 * Two frees and two allocations in turn, at the worst level that a run of frees leaves the lists.
 * It is the lasting cost, so the cheaper of two goes counts.
 */
static void measure_brim(void)
{
    enum {
        CALLS = 64
    };
    struct operation turns[CALLS];
    void **blocks = allocate_blocks(), *scratch[2] = {nullptr, nullptr};
    struct trace trace = {.operations = turns, .blocks = scratch};
    uint64_t loop, worst = 0;

    for (uint32_t i = 0; i < CALLS; i++)
        turns[i] = (struct operation){i & 2 ? ALLOCATE : RELEASE, i & 1, BLOCK_SIZE};
    loop = loop_cost(&trace, 0, CALLS);
    trace.blocks = blocks;
    for (size_t i = 2; i < BLOCKS; i++) {
        uint64_t first, second, cost;

        kfree(blocks[i]);
        first = replay_cost(&trace, 0, CALLS);
        second = replay_cost(&trace, 0, CALLS);
        cost = (first < second ? first : second) - loop;
        worst = cost > worst ? cost : worst;
    }
    bench_print("brim");
    bench_result(worst, CALLS);
}

bool bench_frees(const char *name)
{
    if (same_word(name, "holes"))
        measure_holes();
    else if (same_word(name, "regions"))
        measure_regions();
    else if (same_word(name, "brim"))
        measure_brim();
    else
        return false;
    return true;
}
