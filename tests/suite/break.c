/* kmem_sbrk and kmem_brk. */
#include "test.h"

#define REFUSED ((void *)-1)

TEST(sbrk_moves_and_restores_the_break)
{
    char *start = kmem_sbrk(0);

    CHECK(kmem_sbrk(4096) == start);
    CHECK(kmem_sbrk(-4096) == start + 4096);
    CHECK(kmem_sbrk(INTPTR_MIN) == REFUSED && kmem_sbrk(INTPTR_MAX) == REFUSED);
    CHECK(kmem_sbrk(0) == start);
    CHECK_EQ(kmem_brk(start + 10000), KMEM_OK);
    CHECK(kmem_sbrk(0) == start + 10000);
    CHECK_EQ(kmem_brk(nullptr), KMEM_ERR_BAD_ADDRESS);
    CHECK_EQ(kmem_brk(start), KMEM_OK);
}

TEST(sbrk_is_byte_granular_and_zeroes)
{
    char *start = kmem_sbrk(0);

    for (intptr_t size = 1; size < 100000; size = size * 5 + 2) {
        CHECK(kmem_sbrk(3) == start && kmem_sbrk(size) == start + 3);
        CHECK(all_bytes_are(start, (size_t)size + 3, 0));
        set_bytes(start, (size_t)size + 3, 0xee);
        CHECK(kmem_sbrk(-size) == start + size + 3 && kmem_sbrk(size) == start + 3);
        CHECK(all_bytes_are(start, 3, 0xee) && all_bytes_are(start + 3, (size_t)size, 0));
        CHECK_EQ(kmem_brk(start), KMEM_OK);
    }
}

TEST(sbrk_is_all_or_nothing_and_gives_frames_back)
{
    size_t before;
    char *start;

    REQUIRE(gives_back(), "a port that unmaps");
    leave_only(MIB);
    start = kmem_sbrk(0);
    before = platform_free_memory();
    CHECK(kmem_sbrk((intptr_t)(before + KMEM_PAGE)) == REFUSED);
    CHECK(kmem_sbrk(0) == start);
    CHECK_EQ(platform_free_memory(), before);
    CHECK(kmem_sbrk(512 * KIB) == start);
    CHECK_LE(platform_free_memory(), before - 512 * KIB);
    CHECK_EQ(kmem_brk(start), KMEM_OK);
    CHECK_EQ(platform_free_memory(), before);
}

TEST(sbrk_and_kmalloc_share_the_break)
{
    enum {
        ROUNDS = 40,
        SIZE = 20000
    };
    char *leases[ROUNDS];
    void *blocks[ROUNDS];

    REQUIRE(shares_the_break(), "a port that unmaps, and 32 MiB");
    for (size_t i = 0; i < ROUNDS; i++) {
        leases[i] = kmem_sbrk(101);
        CHECK(leases[i] != REFUSED);
        pattern_fill(leases[i], 101, i);
        blocks[i] = MUST(kmalloc(SIZE));
        set_bytes(blocks[i], SIZE, 0xcc);
    }
    CHECK_EQ(kmem_check(), KMEM_OK);
    CHECK(kmem_sbrk(-1) == REFUSED);
    CHECK_EQ(kmem_brk(leases[0]), KMEM_ERR_BUSY);
    for (size_t i = ROUNDS; i--;) {
        CHECK(pattern_holds(leases[i], 101, i));
        kfree(blocks[i]);
        kmem_trim();
        CHECK(kmem_sbrk(-101) == leases[i] + 101);
    }
}

TEST(a_large_free_top_lowers_the_break)
{
    char *start = kmem_sbrk(0);
    void *p;

    REQUIRE(gives_back() && !debug_build(), "a port that unmaps, and no quarantine");
    REQUIRE(shares_the_break(), "a port that unmaps, and 32 MiB");
    p = MUST(kmalloc(3 * MIB));
    CHECK_LE(start + 2 * MIB, kmem_sbrk(0));
    kfree(p);
    CHECK_LE(kmem_sbrk(0), start + KMEM_PAGE);
}
