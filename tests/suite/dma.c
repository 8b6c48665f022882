/* Buffers for devices. */
#include "test.h"

#define BOUNDARY (64 * KIB)

struct buffer {
    void *p;
    size_t size;
};

static size_t require_frames(void)
{
    REQUIRE(platform_tables(), "kmem's own frames");
    return kmem_frame_stats().free;
}

static void *checked_buffer(size_t size, size_t align, uint64_t limit)
{
    uint64_t phys = KMEM_NO_FRAME;
    void *p = MUST(kmem_dma_alloc(size, align, limit, &phys));

    CHECK(p == platform_physical(phys) && kmem_virt_to_phys(p) == phys);
    CHECK(phys + size <= limit && phys % 64 == 0 && (!align || phys % align == 0));
    CHECK(size > BOUNDARY || phys / BOUNDARY == (phys + size - 1) / BOUNDARY);
    CHECK(all_bytes_are(p, size, 0));
    return p;
}

TEST(dma_buffers_follow_the_model)
{
    static struct buffer live[64];
    const uint64_t limits[] = {4 * GIB, KMEM_NO_LIMIT, kmem_frame_stats().end / 4 * 3 + 1,
                               16 * MIB};
    size_t before = require_frames(), limit_count = gives_back() ? 4 : 2;
    uint64_t random = random_start(0);

    REQUIRE(before > 32 * MIB / KMEM_PAGE, "more memory");
    for (size_t step = 0; step < 3000 + COUNT_OF(live); step++) {
        size_t i = step < 3000 ? random_below(&random, COUNT_OF(live)) : step - 3000;
        size_t align = random_below(&random, 3) ? 0 : (size_t)1 << random_below(&random, 18);

        CHECK(!live[i].p || pattern_holds(live[i].p, live[i].size, i));
        kmem_dma_free(live[i].p, live[i].size);
        live[i].p = nullptr;
        if (step < 3000) {
            live[i].size = 1 + random_size(&random, 80 * KIB);
            live[i].p =
                checked_buffer(live[i].size, align, limits[random_below(&random, limit_count)]);
            pattern_fill(live[i].p, live[i].size, i);
        }
    }
    CHECK_EQ(kmem_frame_stats().free, before);
}

TEST(small_dma_buffers_fill_their_frames)
{
    static void *buffers[128];
    size_t before = require_frames();

    for (size_t size = 64; size <= KMEM_PAGE; size *= 2) {
        size_t count = 2 * KMEM_PAGE / size;

        for (size_t i = 0; i < count; i++)
            buffers[i] = checked_buffer(size - i % 2, 0, KMEM_NO_LIMIT);
        CHECK_LE(before - kmem_frame_stats().free, 2 + 2); /* each may need a frame of notes */
        for (size_t i = 0; i < count; i++)
            kmem_dma_free(buffers[i], size - i % 2);
        CHECK_EQ(kmem_frame_stats().free, before);
    }
}

TEST(dma_buffers_that_may_lie_anywhere_spare_low_frames)
{
    void *low, *high;

    REQUIRE(require_frames() > 32 * MIB / KMEM_PAGE && gives_back(),
            "a port that unmaps, and 32 MiB");
    low = checked_buffer(100, 0, 16 * MIB);
    high = checked_buffer(100, 0, KMEM_NO_LIMIT);
    CHECK_LE(16 * MIB, kmem_virt_to_phys(high));
    kmem_dma_free(high, 100);

    leave_only(0);
    high = checked_buffer(1, 0, KMEM_NO_LIMIT); /* as a last resort, a larger slot will do */
    CHECK_EQ(high, (char *)low + 128);
    kmem_dma_free(high, 1);
    kmem_dma_free(low, 100);
}

TEST(dma_fails_cleanly_at_each_frame)
{
    require_frames();
    for (size_t size = 1; size <= 2 * KMEM_PAGE; size *= 2 * KMEM_PAGE) {
        void *p = nullptr;

        for (size_t frames = 0; !p; frames++) {
            leave_only(frames * KMEM_PAGE);
            p = kmem_dma_alloc(size, 0, KMEM_NO_LIMIT, nullptr);
            CHECK(!p || frames > (size + KMEM_PAGE - 1) / KMEM_PAGE);
            kmem_dma_free(p, size);
            CHECK(kmem_frame_stats().free == frames && frames < 100);
        }
    }
    restore_memory();
    CHECK(!kmem_dma_alloc(0, 0, KMEM_NO_LIMIT, nullptr) &&
          !kmem_dma_alloc(8, 24, KMEM_NO_LIMIT, nullptr));
    CHECK(!kmem_dma_alloc(SIZE_MAX, 0, KMEM_NO_LIMIT, nullptr) &&
          !kmem_dma_alloc(8, 0, 0, nullptr));
    CHECK(!kmem_dma_alloc(MIB, 0, MIB, nullptr));
}

static void check_refused(void *p, size_t size, enum kmem_misuse kind)
{
    size_t before = kmem_frame_stats().free;

    kmem_dma_free(p, size);
    CHECK(take_report(kind)->address == (uintptr_t)p && kmem_frame_stats().free == before);
}

TEST(dma_misuse_is_reported)
{
    char *small, *other, *large, *block;

    require_frames();
    block = MUST(kmalloc(100));
    small = checked_buffer(100, 0, KMEM_NO_LIMIT);
    other = checked_buffer(100, 0, KMEM_NO_LIMIT);
    large = checked_buffer(3 * KMEM_PAGE, 0, KMEM_NO_LIMIT);
    check_refused(block, 100, KMEM_INVALID_FREE);
    check_refused(small + 64, 64, KMEM_INVALID_FREE);
    check_refused(large + 64, 3 * KMEM_PAGE, KMEM_INVALID_FREE);
    check_refused(large + KMEM_PAGE, KMEM_PAGE, KMEM_INVALID_FREE);
    check_refused(small, 129, KMEM_WRONG_SIZE);
    check_refused(large, 2 * KMEM_PAGE, KMEM_WRONG_SIZE);
    check_refused(large, 3 * KMEM_PAGE + 1, KMEM_WRONG_SIZE);
    kmem_frame_free(kmem_virt_to_phys(small));
    take_report(KMEM_INVALID_FREE);

    kmem_dma_free(small, 100);
    check_refused(small, 100, KMEM_DOUBLE_FREE);
    kmem_dma_free(other, 100);
    check_refused(other, 100, KMEM_DOUBLE_FREE);
    kmem_dma_free(large, 3 * KMEM_PAGE);
    check_refused(large, 3 * KMEM_PAGE, KMEM_DOUBLE_FREE);
    kfree(block);
}
