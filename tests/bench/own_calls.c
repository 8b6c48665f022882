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
    struct kmem_pool *pool = kmem_pool_create("bench", 64, 0, nullptr);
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
    bench_print("guarded 16 KiB stack, made, zeroed and dropped");
    MEASURE(100, kmem_unmap(kmem_map(16 * KIB, KMEM_WRITE | KMEM_GUARD)));
    for (size_t count = 1; kmem_frame_stats().total && count <= 65536; count *= 256) {
        bench_print("DMA run of %zu KiB, taken and freed", count * KMEM_PAGE / KIB);
        MEASURE(100, kmem_frames_free(kmem_frames_alloc(count, 0, (uint64_t)4 << 30), count));
    }
}

#define OWN       ((uintptr_t)0x300000000000)
#define REGISTERS ((uint64_t)0xfd000000) /* never touched */

static void measure_driver_calls(void)
{
    void *neighbour = kmem_dma_alloc(64, 0, KMEM_NO_LIMIT, nullptr), *block = used(kmalloc(64));

    bench_print("frame, allocated and freed");
    MEASURE(1000, kmem_frame_free(kmem_frame_alloc()));
    for (size_t size = 64; size <= 64 * KIB; size *= 32) {
        bench_print("kmem_dma_alloc and kmem_dma_free of %zu bytes", size);
        MEASURE(100, kmem_dma_free(kmem_dma_alloc(size, 0, KMEM_NO_LIMIT, nullptr), size));
    }
    for (size_t size = KMEM_PAGE; size <= 16 * MIB; size *= 4096) {
        bench_print("kmem_map_device and kmem_unmap of %zu KiB", size / KIB);
        MEASURE(100, kmem_unmap(kmem_map_device(REGISTERS, size, KMEM_WRITE)));
    }
    bench_print("kmem_virt_to_phys of a block");
    MEASURE(100, used((void *)kmem_virt_to_phys(block)));
    kmem_dma_free(neighbour, 64);
    kfree(block);
}

static void back_and_release(const struct kmem_tables *space, size_t len)
{
    kmem_space_back(space, OWN + KMEM_PAGE, len, KMEM_USER | KMEM_WRITE);
    kmem_space_release(space, OWN + KMEM_PAGE, len);
}

static void replace_frame(const struct kmem_tables *space, uint64_t *frame)
{
    uint64_t old = *frame;

    *frame = kmem_frame_alloc();
    kmem_space_replace(space, OWN, old, *frame, KMEM_USER | KMEM_WRITE | KMEM_COUNTED);
}

static void measure_process_calls(void)
{
    struct kmem_tables space;
    uint64_t frame = KMEM_NO_FRAME;

    bench_print("space, created and destroyed");
    MEASURE(100, kmem_space_create(&space, OWN, KMEM_SPACE_UNIT) || kmem_space_destroy(&space));
    if (kmem_space_create(&space, OWN, KMEM_SPACE_UNIT))
        return;
    bench_print("kmem_space_switch");
    MEASURE(100, kmem_space_switch(&space));
    bench_print("kmem_space_replace, with a new frame");
    MEASURE(100, replace_frame(&space, &frame));
    bench_print("kmem_frame_share and kmem_frame_free");
    kmem_frame_share(frame);
    MEASURE(100, (kmem_frame_share(frame), kmem_frame_free(frame)));
    kmem_frame_free(frame);
    for (size_t len = KMEM_PAGE; len <= MIB; len *= 256) {
        bench_print("kmem_space_back and kmem_space_release of %zu KiB", len / KIB);
        MEASURE(20, back_and_release(&space, len));
    }
    bench_print("kmem_page_map and kmem_page_unmap of a page");
    MEASURE(100, kmem_page_map(&space, OWN + KMEM_PAGE, REGISTERS, KMEM_PAGE, KMEM_UNCACHED) ||
                     kmem_page_unmap(&space, OWN + KMEM_PAGE, KMEM_PAGE));
    bench_print("kmem_page_protect of a page");
    MEASURE(100, kmem_page_protect(&space, OWN, KMEM_PAGE, KMEM_USER));
    kmem_space_switch(kmem_kernel_tables());
    kmem_space_destroy(&space);
}

static void measure_once(const char *label, size_t live, uint64_t start, size_t per)
{
    uint64_t cost = bench_clock() - start;

    bench_print("%s, %zu blocks", label, live);
    bench_result(cost, per);
}

static void measure_whole_heap(size_t live)
{
    void **chain = nullptr, **link;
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
    if (kmem_add_root(&root, sizeof root) == KMEM_OK && kmem_scan_leaks(nullptr) == KMEM_OK)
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
    if (kmem_kernel_tables()) {
        measure_driver_calls();
        measure_process_calls();
    }
    for (size_t live = 1000; live <= (kmem_checkpoint() ? 100000 : 10000000); live *= 100)
        measure_whole_heap(live);
}
