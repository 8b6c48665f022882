/* Physical frames. */
#include "test.h"

static void require_frames(void)
{
    REQUIRE(platform_tables(), "kmem's own frames");
}

/* Frames linked through their first word. */
static size_t take_frames(uint64_t *chain, size_t most)
{
    size_t count = 0;

    for (uint64_t frame; count < most && (frame = kmem_frame_alloc()) != KMEM_NO_FRAME; count++) {
        *(uint64_t *)platform_physical(frame) = *chain;
        *chain = frame;
    }
    return count;
}

static size_t free_frames(uint64_t chain)
{
    size_t count = 0;

    for (uint64_t next; chain != KMEM_NO_FRAME; chain = next, count++) {
        next = *(uint64_t *)platform_physical(chain);
        kmem_frame_free(chain);
    }
    return count;
}

TEST(frames_run_out_and_come_back)
{
    uint64_t chain = KMEM_NO_FRAME;

    require_frames();
    leave_only(2 * MIB);
    CHECK_EQ(take_frames(&chain, SIZE_MAX), 2 * MIB / KMEM_PAGE);
    CHECK_EQ(kmem_frame_stats().free, 0);
    CHECK_EQ(kmem_frames_alloc(1, 0, KMEM_NO_LIMIT), KMEM_NO_FRAME);
    CHECK_EQ(free_frames(chain), 2 * MIB / KMEM_PAGE);
}

TEST(frames_come_from_the_top_of_ram)
{
    uint64_t frame;

    require_frames();
    frame = kmem_frame_alloc();
    CHECK(frame % KMEM_PAGE == 0 && frame < kmem_frame_stats().end);
    CHECK_LE(kmem_frame_stats().free * KMEM_PAGE, frame);
    pattern_fill(platform_physical(frame), KMEM_PAGE, 6);
    CHECK(pattern_holds(platform_physical(frame), KMEM_PAGE, 6));
    kmem_frame_free(frame);
}

TEST(dma_runs_are_contiguous_aligned_and_low)
{
    static const uint64_t limits[] = {MIB, 16 * MIB, 4 * GIB, KMEM_NO_LIMIT};

    require_frames();
    /* A heap that never unmaps may have kept all of low memory. */
    for (size_t i = gives_back() ? 0 : 2; i < COUNT_OF(limits); i++) {
        for (size_t count = 1; count <= 16; count += 5) {
            size_t before = kmem_frame_stats().free;
            uint64_t a = kmem_frames_alloc(count, 64 * KIB, limits[i]);
            uint64_t b = kmem_frames_alloc(count, 0, limits[i]), len = count * KMEM_PAGE;

            CHECK(a != KMEM_NO_FRAME && b != KMEM_NO_FRAME && a % (64 * KIB) == 0);
            CHECK(a + len <= limits[i] && b + len <= limits[i] && (a + len <= b || b + len <= a));
            CHECK_EQ(kmem_frame_stats().free, before - 2 * count);
            kmem_frames_free(a, count);
            kmem_frames_free(b, count);
        }
    }
    CHECK_EQ(kmem_frames_alloc(257, 0, MIB), KMEM_NO_FRAME);
    CHECK_EQ(kmem_frames_alloc(0, 0, KMEM_NO_LIMIT), KMEM_NO_FRAME);
    CHECK_EQ(kmem_frames_alloc(1, 3 * KMEM_PAGE, KMEM_NO_LIMIT), KMEM_NO_FRAME);
    CHECK_EQ(kmem_frames_alloc(SIZE_MAX, 0, KMEM_NO_LIMIT), KMEM_NO_FRAME);
}

TEST(a_frame_freed_twice_or_not_owned_is_reported)
{
    uint64_t run, end = kmem_frame_stats().end;
    size_t before;

    require_frames();
    run = kmem_frames_alloc(3, 0, KMEM_NO_LIMIT);
    kmem_frame_free(run + KMEM_PAGE);
    before = kmem_frame_stats().free;
    kmem_frame_free(run + KMEM_PAGE);
    CHECK_EQ(take_report(KMEM_DOUBLE_FREE)->address, run + KMEM_PAGE);
    kmem_frames_free(run, 3);
    CHECK_EQ(take_report(KMEM_DOUBLE_FREE)->address, run + KMEM_PAGE);
    kmem_frame_free(run + 8);
    CHECK_EQ(take_report(KMEM_INVALID_FREE)->address, run + 8);
    kmem_frame_free(end);
    CHECK_EQ(take_report(KMEM_INVALID_FREE)->address, end);
    kmem_frame_free(0xb8000);
    CHECK_EQ(take_report(KMEM_INVALID_FREE)->address, 0xb8000);
    CHECK_EQ(kmem_frame_stats().free, before);
    kmem_frame_free(run);
    kmem_frame_free(run + 2 * KMEM_PAGE);
}

TEST(the_heap_gives_frames_back_before_one_is_refused)
{
    uint64_t frames = KMEM_NO_FRAME, run;
    void *chain = nullptr;

    require_frames();
    REQUIRE(gives_back(), "a port that unmaps");
    leave_only(MIB);
    kmem_set_idle_limit(GIB);
    chain_grow(&chain, 500, SIZE_MAX);
    chain_free(&chain);
    CHECK_LE(240, take_frames(&frames, SIZE_MAX));
    free_frames(frames);

    chain_grow(&chain, 500, SIZE_MAX);
    chain_free(&chain);
    run = kmem_frames_alloc(16, 0, KMEM_NO_LIMIT);
    CHECK(run != KMEM_NO_FRAME);
    kmem_frames_free(run, 16);
}

TEST(a_large_block_needs_no_contiguous_frames)
{
    uint64_t kept = KMEM_NO_FRAME, freed = KMEM_NO_FRAME;
    void *p;

    require_frames();
    leave_only(3 * MIB);
    while (take_frames(&kept, 1) && take_frames(&freed, 1))
        continue;
    free_frames(freed);
    CHECK_EQ(kmem_frames_alloc(2, 0, KMEM_NO_LIMIT), KMEM_NO_FRAME);
    p = MUST(kmalloc(MIB + 400 * KIB));
    pattern_fill(p, MIB + 400 * KIB, 7);
    CHECK(pattern_holds(p, MIB + 400 * KIB, 7));
    kfree(p);
    free_frames(kept);
}

TEST(a_shared_frame_is_freed_by_its_last_holder)
{
    size_t before = kmem_frame_stats().free;
    uint64_t run, middle;

    require_frames();
    run = kmem_frames_alloc(3, 0, KMEM_NO_LIMIT);
    middle = run + KMEM_PAGE;
    for (size_t holders = 1; holders < 70000; holders++)
        CHECK(kmem_frame_holders(middle) == holders && kmem_frame_share(middle) == KMEM_OK);
    kmem_frames_free(run, 3);
    CHECK(!kmem_frame_holders(run) && !kmem_frame_holders(middle + KMEM_PAGE));
    for (size_t holders = 69999; holders; holders--) {
        CHECK_EQ(kmem_frame_holders(middle), holders);
        kmem_frame_free(middle);
    }
    CHECK_EQ(kmem_frame_stats().free, before);
    CHECK_EQ(kmem_frame_share(middle), KMEM_ERR_BAD_ADDRESS);
    CHECK_EQ(kmem_frame_share(0xb8000), KMEM_ERR_BAD_ADDRESS);
    CHECK_EQ(kmem_frame_share(KMEM_NO_FRAME), KMEM_ERR_BAD_ADDRESS);
}

TEST(sharing_a_frame_needs_one_for_the_count)
{
    uint64_t frame;

    require_frames();
    leave_only(KMEM_PAGE);
    frame = kmem_frame_alloc();
    CHECK_EQ(kmem_frame_share(frame + 1), KMEM_ERR_BAD_ADDRESS);
    CHECK_EQ(kmem_frame_share(frame), KMEM_ERR_NO_MEMORY);
    CHECK_EQ(kmem_frame_holders(frame), 1);
    kmem_frame_free(frame);
}

static uint64_t passed_frames[16]; /* each plus 1, so that 0 is none */

/* A frame that two CPUs were given at once would lose its mark, or be freed twice. */
static void pass_frames_around(unsigned cpu)
{
    uint64_t random = random_start(cpu);

    for (unsigned turn = 0; turn < 20000; turn++) {
        uint64_t *slot = &passed_frames[random_below(&random, COUNT_OF(passed_frames))];
        uint64_t frame = kmem_frame_alloc(), other;

        if (!EXPECT(frame != KMEM_NO_FRAME && *(uint64_t *)platform_physical(frame) != ~frame))
            return;
        *(uint64_t *)platform_physical(frame) = ~frame;
        other = turn % 2 ? frame + 1 : __atomic_exchange_n(slot, frame + 1, __ATOMIC_ACQ_REL);
        if (other--) {
            *(uint64_t *)platform_physical(other) = 0;
            kmem_frame_free(other);
        }
        if (turn % 4096 == 0)
            kmem_trim();
    }
}

TEST(smp_frames_pass_between_cpus_and_none_is_lost)
{
    size_t before = kmem_frame_stats().free;

    require_frames();
    platform_on_all_cpus(pass_frames_around);
    for (size_t i = 0; i < COUNT_OF(passed_frames); i++) {
        if (passed_frames[i]) {
            *(uint64_t *)platform_physical(passed_frames[i] - 1) = 0;
            kmem_frame_free(passed_frames[i] - 1);
        }
        passed_frames[i] = 0;
    }
    CHECK_LE(before, kmem_frame_stats().free);
}
