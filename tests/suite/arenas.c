/* Arenas. */
#include "test.h"

TEST(an_arena_hands_out_distinct_aligned_memory)
{
    static struct {
        void *p;
        size_t size;
    } pieces[300];
    uint64_t random = random_start(0);
    KMEM_SCOPED_ARENA(arena);

    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        pieces[i].size = random_size(&random, i % 100 ? 2 * KIB : 200 * KIB);
        pieces[i].p = MUST(kmem_arena_alloc(&arena, pieces[i].size));
        CHECK_EQ((uintptr_t)pieces[i].p % KMEM_ALIGN, 0);
        pattern_fill(pieces[i].p, pieces[i].size, i);
    }
    for (size_t i = 0; i < COUNT_OF(pieces); i++)
        CHECK(pattern_holds(pieces[i].p, pieces[i].size, i));
    CHECK(!kmem_arena_alloc(&arena, opaque_size(SIZE_MAX)));
}

TEST(an_arena_releases_to_its_mark)
{
    size_t live = kmem_count_live().blocks;
    struct kmem_arena arena = {0, 0, nullptr, nullptr};
    void *kept = MUST(kmem_arena_alloc(&arena, 100)), *first = nullptr;

    pattern_fill(kept, 100, 13);
    for (int turn = 0; turn < 3; turn++) {
        KMEM_SCOPED_MARK(mark, &arena);
        void *p = MUST(kmem_arena_alloc(&arena, 50));

        CHECK(!first || p == first);
        first = p;
        for (int i = 0; i < 100; i++)
            set_bytes(MUST(kmem_arena_alloc(&arena, 1000)), 1000, 0xff);
    }
    CHECK(pattern_holds(kept, 100, 13));
    CHECK_EQ(kmem_count_live().blocks, live + 2);
    kmem_arena_destroy(&arena);
    CHECK_EQ(kmem_count_live().blocks, live);
}

TEST(an_arena_uses_the_last_of_memory)
{
    KMEM_SCOPED_ARENA(arena);
    size_t got = 0;

    leave_only(100 * KIB);
    while (kmem_arena_alloc(&arena, 1000))
        got++;
    CHECK_LE(80, got);
    CHECK(!kmalloc(2000));
}
