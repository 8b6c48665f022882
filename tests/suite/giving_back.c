/* Holes, the idle limit, shrinkers, and large blocks. */
#include "test.h"

static void require_unmapping(void)
{
    REQUIRE(gives_back(), "a port that unmaps");
}

TEST(trim_gives_back_pages_from_the_middle)
{
    struct kmem_stats before;
    char *middle, *top;

    kmem_set_idle_limit(GIB);
    middle = MUST(kmalloc(MIB));
    top = MUST(kmalloc(MIB / 2));
    pattern_fill(top, MIB / 2, 8);
    kfree(opaque(middle));
    before = kmem_stats();
    CHECK_LE(MIB - 2 * KMEM_PAGE, kmem_trim());
    CHECK_LE(kmem_stats().backed, before.backed - MIB + 2 * KMEM_PAGE);
    CHECK_EQ(kmem_trim(), 0);
    CHECK(pattern_holds(top, MIB / 2, 8));

    /* Growth refills the hole, and leaves the break alone. The direct map has no break. */
    middle = MUST(kmalloc(MIB - 64 * KIB));
    CHECK(middle < top || !shares_the_break());
    kfree(middle);
    kfree(top);
}

TEST(idle_memory_goes_back_by_itself)
{
    void *chain = nullptr, *pin;

    kmem_set_idle_limit(256 * KIB);
    CHECK_EQ(kmem_stats().idle_limit, 256 * KIB);
    for (size_t size = 100; size <= 100000; size *= 30) {
        size_t before = kmem_stats().backed;

        chain_grow(&chain, size, 2 * MIB / (size + block_overhead()));
        pin = MUST(kmalloc(size));
        chain_free(&chain);
        CHECK_LE(kmem_stats().backed,
                 before + 256 * KIB + (debug_build() ? 3 : 1) * size + 64 * KIB);
        kfree(pin);
        kmem_trim();
    }
}

TEST(the_default_idle_limit_follows_ram)
{
    size_t sixteenth = kmem_frame_stats().total * KMEM_PAGE / 16;

    REQUIRE(platform_tables(), "kmem's own frames");
    CHECK_EQ(kmem_stats().idle_limit, sixteenth < 32 * MIB ? sixteenth : 32 * MIB);
}

TEST(a_loop_across_the_idle_limit_does_not_thrash)
{
    kmem_set_idle_limit(128 * KIB);
    for (size_t size = 2000; size <= MIB; size *= 500) {
        size_t before = kmem_stats().unmap_calls, first_turns = 0;

        for (int turn = 0; turn < 30; turn++) {
            void *chain = nullptr;

            CHECK(chain_grow(&chain, size, MIB / size));
            chain_free(&chain);
            first_turns = turn < 5 ? kmem_stats().unmap_calls - before : first_turns;
        }
        CHECK_LE(kmem_stats().unmap_calls - before, first_turns + 3);
        kmem_trim();
    }
}

TEST(memory_kept_for_a_loop_goes_back_once_the_loop_ends)
{
    size_t before = kmem_stats().backed;

    REQUIRE(!debug_build(), "a build with no quarantine");
    REQUIRE(platform_free_memory() > 32 * MIB, "32 MiB"); /* grace is a quarter of RAM at most */
    kmem_set_idle_limit(256 * KIB);
    for (int turn = 0; turn < 3; turn++)
        kfree(MUST(kmalloc(2 * MIB)));
    CHECK_LE(before + 2 * MIB - KMEM_PAGE, kmem_stats().backed);
    for (int turn = 0; turn < 20000; turn++)
        kfree(MUST(kmalloc(20)));
    CHECK_LE(kmem_stats().backed, before + 512 * KIB);
}

static void *hoard;

static bool shed_hoard(struct kmem_shrinker *self, size_t wanted)
{
    bool had_some = hoard;

    EXPECT(wanted > 0);
    EXPECT(kmem_remove_shrinker(self) == KMEM_ERR_BUSY);
    EXPECT(!kmalloc(4 * MIB)); /* and does not come back here */
    chain_free(&hoard);
    return had_some;
}

TEST(shrinkers_run_before_an_allocation_fails)
{
    static struct kmem_shrinker shrinker = {.shrink = shed_hoard}, empty;
    void *rescued;

    leave_only(MIB);
    chain_grow(&hoard, 3000, SIZE_MAX);
    CHECK(!kmalloc(500 * KIB));
    CHECK_EQ(kmem_add_shrinker(&empty), KMEM_ERR_MISSING_HOOK);
    CHECK_EQ(kmem_add_shrinker(&shrinker), KMEM_OK);
    EXPECT(kmem_add_shrinker(&shrinker) == KMEM_ERR_ALREADY);
    EXPECT(!kmem_alloc(500 * KIB, 16, KMEM_NO_GROW) && hoard);
    rescued = kmalloc(500 * KIB);
    EXPECT(rescued != nullptr);
    kfree(rescued);
    CHECK_EQ(kmem_remove_shrinker(&shrinker), KMEM_OK);
    CHECK_EQ(kmem_remove_shrinker(&shrinker), KMEM_ERR_NOT_READY);
    CHECK(!hoard);
}

TEST(the_heap_gives_way_to_the_break_and_to_mappings)
{
    void *chain = nullptr;

    require_unmapping();
    leave_only(MIB);
    kmem_set_idle_limit(GIB);
    chain_grow(&chain, 300, SIZE_MAX);
    chain_free(&chain);
    CHECK(kmem_sbrk(900 * KIB) != (void *)-1 && kmem_sbrk(-900 * (intptr_t)KIB) != (void *)-1);
    chain_grow(&chain, 300, SIZE_MAX);
    chain_free(&chain);
    CHECK_EQ(kmem_unmap(MUST(kmem_map(900 * KIB, KMEM_WRITE))), KMEM_OK);
}

TEST(realloc_of_a_large_block_moves_its_pages)
{
    const size_t size = MIB + 12345;
    uint64_t frame = 0, moved_frame = 0;
    char *p, *obstacle, *moved;

    REQUIRE(gives_back() && !debug_build(), "a port that unmaps, and no red zones");
    p = MUST(kmalloc(size));
    obstacle = MUST(kmalloc(100 * KIB));
    pattern_fill(p, size, 9);
    if (platform_tables())
        kmem_page_translate(platform_tables(), (uintptr_t)p + size / 2, &frame, nullptr);
    /* There is no room for a copy. */
    leave_only(MIB / 2 + 64 * KIB);
    moved = MUST(krealloc(opaque(p), size + MIB / 2));
    CHECK(moved != p && pattern_holds(moved, size, 9));
    if (platform_tables())
        kmem_page_translate(platform_tables(), (uintptr_t)moved + size / 2, &moved_frame, nullptr);
    CHECK_EQ(moved_frame, frame);
    kfree(moved);
    kfree(obstacle);
}

TEST(address_space_does_not_leak)
{
    char *start = kmem_sbrk(0), *blocks[8] = {nullptr};
    uint64_t random = random_start(0);

    REQUIRE(shares_the_break(), "a port that unmaps, and 32 MiB");
    for (int turn = 0; turn < (debug_build() ? 60 : 600); turn++) {
        char **slot = &blocks[random_below(&random, COUNT_OF(blocks))];

        if (turn % 3 == 0) {
            kfree(*slot);
            *slot = nullptr;
            kmem_trim();
        }
        *slot = MUST(krealloc(*slot, 1 + random_below(&random, 2 * MIB)));
        CHECK_LE(kmem_sbrk(0), start + 40 * MIB);
    }
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        kfree(blocks[i]);
    kmem_trim();
    CHECK(kmem_sbrk(0) == start);
}

/* Whatever it gets or fails to get, it frees. Returns whether it got everything. */
static bool use_every_kind_of_memory(void)
{
    struct kmem_pool *pool = kmem_pool_create("steps", 700, 0, nullptr);
    void *object = pool ? kmem_pool_alloc(pool) : nullptr, *small = kmalloc(9000), *grown = nullptr;
    void *pages = kmem_map(3 * KMEM_PAGE, KMEM_WRITE | KMEM_GUARD);
    void *aligned = kmalloc_aligned(100, 4 * KMEM_PAGE), *lease = kmem_sbrk(5000);

    if (lease != (void *)-1)
        CHECK_EQ(kmem_brk(lease), KMEM_OK);
    if (small) {
        pattern_fill(small, 9000, 10);
        grown = krealloc(opaque(small), 40000);
        CHECK(pattern_holds(grown ? grown : small, 9000, 10));
    }
    CHECK_EQ(kmem_check(), KMEM_OK);
    kfree(grown ? grown : small);
    kfree(aligned);
    kmem_unmap(pages);
    if (object)
        kmem_pool_free(pool, object);
    kmem_pool_destroy(pool);
    return object && grown && pages && aligned && lease != (void *)-1;
}

TEST(failing_each_frame_in_turn_leaves_the_heap_whole)
{
    size_t frames = 0;

    require_unmapping();
    for (bool succeeded = false; !succeeded; frames++) {
        size_t before;

        leave_only(frames * KMEM_PAGE);
        before = platform_free_memory();
        succeeded = use_every_kind_of_memory();
        kmem_trim();
        CHECK_EQ(platform_free_memory(), before);
        CHECK_LE(frames, 100);
    }
    CHECK_LE(10, frames);
}

TEST(failing_each_frame_of_a_remap_keeps_the_block)
{
    char *p, *obstacle, *grown = nullptr;

    REQUIRE(gives_back() && !debug_build(), "a port that unmaps, and no red zones");
    p = MUST(kmalloc(MIB));
    obstacle = MUST(kmalloc(MIB));
    pattern_fill(p, MIB, 11);
    for (size_t frames = 0; !grown; frames++) {
        leave_only(frames * KMEM_PAGE);
        grown = krealloc(opaque(p), MIB + 4 * KMEM_PAGE);
        CHECK(pattern_holds(grown ? grown : p, MIB, 11));
        CHECK_EQ(kmem_check(), KMEM_OK);
        CHECK_LE(frames, 20);
    }
    kfree(grown);
    kfree(obstacle);
}
