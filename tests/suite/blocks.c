/* The allocation calls, against the contract. */
#include "test.h"

static const size_t impossible_sizes[] = {SIZE_MAX,         SIZE_MAX - 1,    SIZE_MAX - 15,
                                          SIZE_MAX - 8,     SIZE_MAX - 4096, (size_t)1 << 63,
                                          KMEM_MAX_SIZE + 1};

TEST(every_small_size_is_aligned_and_usable)
{
    static void *blocks[257];

    for (size_t size = 1; size < COUNT_OF(blocks); size++) {
        blocks[size] = MUST(kmalloc(size));
        CHECK_EQ((uintptr_t)blocks[size] % KMEM_ALIGN, 0);
        CHECK_LE(size, kmem_round_size(size));
        CHECK_LE(kmem_round_size(size), ksize(blocks[size]));
        set_bytes(blocks[size], ksize(blocks[size]), (uint8_t)size);
    }
    for (size_t size = 1; size < COUNT_OF(blocks); size++) {
        CHECK(all_bytes_are(blocks[size], ksize(blocks[size]), (uint8_t)size));
        kfree(blocks[size]);
    }
}

TEST(zero_and_null_follow_the_contract)
{
    void *a = MUST(kmalloc(0)), *b = MUST(kmalloc(0)), *c = MUST(krealloc(nullptr, 10));
    size_t live = kmem_count_live().blocks;

    CHECK(a != b);
    kfree(nullptr);
    kmem_free_sized(nullptr, 8);
    CHECK_EQ(ksize(nullptr), 0);
    CHECK(!kstrdup(nullptr));
    CHECK(!kmem_resize(nullptr, 8));
    CHECK(!krealloc(c, 0));
    CHECK_EQ(kmem_count_live().blocks, live - 1);
    kfree(a);
    kfree(b);
}

TEST(impossible_sizes_change_nothing)
{
    void *p = MUST(kmalloc(100)), *brk = kmem_sbrk(0);

    pattern_fill(p, 100, 1);
    for (size_t i = 0; i < COUNT_OF(impossible_sizes); i++) {
        size_t size = opaque_size(impossible_sizes[i]);

        CHECK(!kmalloc(size) && !kzalloc(size) && !kcalloc(1, size) && !kcalloc(size, 3));
        CHECK(!kmalloc_aligned(size, 64) && !kmem_alloc(size, 16, KMEM_ZERO));
        CHECK(!krealloc(opaque(p), size) && !krealloc_aligned(opaque(p), size, 64));
        CHECK(!kmem_realloc_array(opaque(p), size, 3) && !kmem_resize(p, size));
        CHECK_EQ(kmem_round_size(size), 0);
    }
    CHECK(!kcalloc(opaque_size(GIB * 4), GIB * 4));
    CHECK(!kmem_realloc_array(opaque(p), opaque_size(((size_t)1 << 60) + 1), 16));
    CHECK(!kmalloc_aligned(8, (size_t)1 << 63) && !kmem_map(SIZE_MAX, KMEM_LAZY));
    CHECK(kmem_sbrk(0) == brk);
    CHECK(pattern_holds(p, 100, 1));
    kfree(p);
}

TEST(more_than_there_is_fails_and_keeps_the_block)
{
    void *p = MUST(kmalloc(5000));

    pattern_fill(p, 5000, 2);
    leave_only(MIB);
    CHECK(!kmalloc(4 * GIB + 16));
    CHECK(!krealloc(opaque(p), 4 * GIB + 16));
    CHECK(!krealloc(opaque(p), kmem_stats().backed + 2 * MIB));
    CHECK(pattern_holds(p, 5000, 2));
    kfree(p);
}

TEST(zeroed_blocks_are_zero_in_dirty_memory)
{
    for (size_t size = 1; size < MIB; size = size * 3 + 1) {
        void *p = MUST(kmalloc(size));

        set_bytes(p, size, 0xff);
        kfree(p);
        p = MUST(size % 2 ? kzalloc(size) : kcalloc(size / 2, 2));
        CHECK(all_bytes_are(p, size, 0));
        set_bytes(p, size, 0xff);
        kfree(p);
        kmem_trim();
        p = MUST(kmem_alloc(size, 256, KMEM_ZERO));
        CHECK(all_bytes_are(p, size, 0));
        kfree(p);
    }
}

TEST(aligned_blocks_are_aligned)
{
    for (size_t align = 1; align <= MIB; align *= 2) {
        void *a = MUST(kmalloc_aligned(1, align)), *b = MUST(kmalloc_aligned(5000, align));

        CHECK_EQ(((uintptr_t)a | (uintptr_t)b) & ((align - 1) | 15), 0);
        pattern_fill(b, 5000, align);
        kfree(a);
        CHECK(pattern_holds(b, 5000, align));
        kfree(b);
    }
    CHECK(!kmalloc_aligned(8, 0) && !kmalloc_aligned(8, 48));
}

TEST(an_aligned_block_stays_aligned_when_it_moves)
{
    void *p = MUST(kmalloc_aligned(100, 128)), *obstacles = nullptr;
    size_t moves = 0;

    pattern_fill(p, 100, 3);
    for (size_t size = 200; size < 200 * KIB; size *= 2) {
        uintptr_t old = (uintptr_t)p;

        chain_grow(&obstacles, size / 2, 4);
        p = MUST(krealloc_aligned(p, size, 128));
        moves += (uintptr_t)p != old;
        CHECK_EQ((uintptr_t)p % 128, 0);
        CHECK(pattern_holds(p, 100, 3));
    }
    CHECK(moves);
    kfree(p);
    chain_free(&obstacles);
}

/* Cuts one free block into neighbours that are too large for a quick list. */
static void take_neighbours(char **row, size_t count)
{
    REQUIRE(!debug_build(), "a build with no quarantine");
    kfree(MUST(kmalloc(count * 41000)));
    for (size_t i = 0; i < count; i++) {
        row[i] = MUST(kmalloc(40000));
        CHECK(!i || row[i] == row[i - 1] + ksize(row[i - 1]) + 8);
    }
}

TEST(free_merges_on_both_sides)
{
    struct kmem_block merged;
    char *row[4];

    take_neighbours(row, 4);
    kfree(opaque(row[0]));
    kfree(opaque(row[2]));
    kfree(opaque(row[1]));
    CHECK(kmem_find(row[1], &merged));
    CHECK_EQ(merged.state, KMEM_FREE);
    CHECK((char *)merged.address <= row[0] && (char *)merged.address + merged.size + 8 == row[3]);
    kfree(row[3]);
}

TEST(realloc_grows_into_a_free_neighbour)
{
    char *row[4];

    take_neighbours(row, 4);
    pattern_fill(row[1], 40000, 4);
    CHECK(!kmem_resize(row[1], 60000));
    kfree(row[2]);
    CHECK(krealloc(opaque(row[1]), 80000) == row[1]);
    kfree(opaque(row[0]));
    row[1] = MUST(krealloc(row[1], 120000));
    CHECK(row[1] <= row[0]);
    CHECK(pattern_holds(row[1], 40000, 4));
    kfree(row[1]);
    kfree(row[3]);
}

TEST(realloc_grows_in_place_at_the_break)
{
    size_t size = 512 * KIB;
    char *p;

    REQUIRE(shares_the_break(), "a port that unmaps, and 32 MiB");
    CHECK_LE(kmem_stats().backed, size);
    p = MUST(kmalloc(size));
    CHECK(krealloc(opaque(p), 3 * size) == p);
    CHECK_LE(p + 3 * size, kmem_sbrk(0));
    kfree(p);
}

TEST(shrinking_never_fails)
{
    void *p = MUST(kmalloc(100000)), *rest = nullptr;

    pattern_fill(p, 100000, 5);
    leave_only(256 * KIB);
    for (size_t size = 64 * KIB; size >= 8; size /= 2)
        chain_grow(&rest, size, SIZE_MAX);
    for (size_t size = 90000; size; size /= 3) {
        CHECK(krealloc(opaque(p), size) == p);
        CHECK(pattern_survives(p, 100000, size, 5));
        CHECK_LE(ksize(p), kmem_round_size(size) + 40);
        chain_grow(&rest, 8, SIZE_MAX);
    }
    kfree(p);
    chain_free(&rest);
}

TEST(running_out_and_recovering)
{
    size_t first = 0;

    leave_only(2 * MIB);
    for (int round = 0; round < 3; round++) {
        void *chain = nullptr;
        size_t got = chain_grow(&chain, 1000, SIZE_MAX);

        first = round ? first : got;
        CHECK_LE(2 * MIB / 100 * 95 / (1000 + block_overhead()), got);
        CHECK_LE(first, got + got / 100);
        CHECK_EQ(kmem_check(), KMEM_OK);
        chain_free(&chain);
        /* All of it is cached in small blocks, and none of that may stand in the way. */
        kfree(MUST(kmalloc(MIB * 3 / 2)));
    }
}

TEST(no_grow_takes_only_what_the_heap_holds)
{
    size_t too_large = kmem_stats().largest_free + 64 * KIB, calls = kmem_stats().map_calls;
    void *p;

    CHECK(!kmem_alloc(too_large, 16, KMEM_NO_GROW));
    CHECK_EQ(kmem_stats().map_calls, calls);
    p = MUST(kmalloc(40000));
    CHECK(kmem_resize(p, 8));
    calls = kmem_stats().map_calls;
    kfree(MUST(kmem_alloc(30000, 16, KMEM_NO_GROW)));
    CHECK_EQ(kmem_stats().map_calls, calls);
    kfree(p);
}

TEST(strdup_array_realloc_and_sized_free)
{
    char *copy = MUST(kstrdup("100% of it")), *empty = MUST(kstrdup(""));
    uint32_t *array = MUST(kmem_realloc_array(nullptr, 10, sizeof *array));
    size_t live = kmem_count_live().blocks;

    CHECK(text_begins(copy, "100% of it") && !copy[10] && !*empty);
    array[9] = 9;
    array = MUST(kmem_realloc_array(array, 1000, sizeof *array));
    CHECK(array[9] == 9 && ksize(array) >= 4000);
    kmem_free_sized(array, 4000);
    kmem_free_sized(copy, ksize(copy));
    kmem_free_sized(empty, 1);
    CHECK_EQ(kmem_count_live().blocks, live - 3);
}

TEST(a_live_payload_holds_no_metadata)
{
    char *row[3];

    for (size_t size = 24; size < 100000; size *= 5) {
        for (size_t i = 0; i < 3; i++)
            row[i] = MUST(kmalloc(size));
        set_bytes(row[1], ksize(row[1]), 0x5a);
        kfree(row[0]);
        kfree(row[2]);
        kmem_trim();
        CHECK(all_bytes_are(row[1], ksize(row[1]), 0x5a));
        kfree(row[1]);
    }
}
