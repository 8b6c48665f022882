/* The calls that only kmem has. Each figure includes the loop around it, of a few instructions. */
#include "bench.h"

static void *root;

static void *used(void *p)
{
    __asm__ volatile("" : "+r"(p) : : "memory");
    return p;
}

/* Prints the cost of one `statement`, on the second of two turns. */
#define MEASURE(count, statement)                                                                  \
    do {                                                                                           \
        uint64_t start = 0;                                                                        \
        for (int turn = 0; turn < 2; turn++) {                                                     \
            start = bench_clock();                                                                 \
            for (size_t i = 0; i < (count); i++)                                                   \
                (void)(statement);                                                                 \
        }                                                                                          \
        bench_result(bench_clock() - start, count);                                                \
    } while (0)

static void measure_hits(void)
{
    struct kmem_pool *pool = kmem_pool_create("bench", 64, 0, NULL);
    void *pinned = used(kmalloc(64 * KIB));
    KMEM_SCOPED_ARENA(arena);

    bench_print("kmalloc(64) and kfree");
    MEASURE(100000, kfree(used(kmalloc(64))));
    bench_print("pool object, allocated and freed");
    MEASURE(100000, kmem_pool_free(pool, used(kmem_pool_alloc(pool))));
    bench_print("arena allocation");
    MEASURE(100000, used(kmem_arena_alloc(used(&arena), (size_t)used((void *)16))));
    bench_print("that loop, without the allocation");
    MEASURE(100000, used((used(&arena), used((void *)16))));
    bench_print("ksize");
    MEASURE(100000, used((void *)ksize(pinned)));
    kmem_pool_destroy(pool);
    kfree(pinned);
}

static void measure_pages(void)
{
    for (size_t size = KMEM_PAGE; size <= 256 * MIB; size *= 256) {
        bench_print("kmem_map and kmem_unmap of %zu KiB", size / KIB);
        MEASURE(size > MIB ? 1 : 100, kmem_unmap(kmem_map(size, KMEM_WRITE)));
    }
    bench_print("the same, lazy");
    MEASURE(100, kmem_unmap(kmem_map(256 * MIB, KMEM_WRITE | KMEM_LAZY)));
    for (size_t count = 1; kmem_frame_stats().total && count <= 65536; count *= 256) {
        bench_print("DMA run of %zu KiB, taken and freed", count * KMEM_PAGE / KIB);
        MEASURE(100, kmem_frames_free(kmem_frames_alloc(count, 0, (uint64_t)4 << 30), count));
    }
}

static void measure_once(const char *label, size_t live, uint64_t start, size_t per)
{
    uint64_t cost = bench_clock() - start;

    bench_print("%s, %zu blocks", label, live);
    bench_result(cost, per);
}

static void measure_whole_heap(size_t live)
{
    void **chain = NULL, **link;
    uint64_t start;

    for (size_t i = 0; i < live; i++, chain = link)
        *(link = kmalloc(40)) = chain;
    root = chain;
    start = bench_clock();
    used((void *)kmem_stats().in_use);
    measure_once("kmem_stats", live, start, 1);
    start = bench_clock();
    kmem_check();
    measure_once("kmem_check for each block", live, start, live);
    start = bench_clock();
    if (kmem_add_root(&root, sizeof root) == KMEM_OK && kmem_scan_leaks(NULL) == KMEM_OK)
        measure_once("leak scan for each block", live, start, live);
    kmem_remove_root(&root);

    kmem_set_idle_limit(SIZE_MAX);
    for (; (link = chain); kfree(link))
        chain = *link;
    start = bench_clock();
    kmem_trim();
    measure_once("kmem_trim for each block", live, start, live);
    kmem_set_idle_limit(0);
}

void measure_own_calls(void)
{
    measure_hits();
    measure_pages();
    for (size_t live = 1000; live <= (kmem_checkpoint() ? 100000 : 10000000); live *= 100)
        measure_whole_heap(live);
}
