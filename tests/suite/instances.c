/* Separate heaps, under each placement policy. */
#include "model.h"

#define ARENA_SIZE (256 * KIB)

static const unsigned policies[] = {KMEM_BINS,
                                    KMEM_FIRST_FIT,
                                    KMEM_NEXT_FIT,
                                    KMEM_BEST_FIT,
                                    KMEM_FIRST_FIT | KMEM_DEFERRED,
                                    KMEM_NEXT_FIT | KMEM_DEFERRED,
                                    KMEM_BEST_FIT | KMEM_DEFERRED};

static char memory[ARENA_SIZE];

static struct kmem_heap *create(unsigned policy)
{
    struct kmem_heap *heap = nullptr;

    CHECK_EQ(kmem_heap_create(&heap, memory + 1, sizeof memory - 1, policy), KMEM_OK);
    return heap;
}

TEST(every_policy_passes_the_model)
{
    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        struct kmem_heap *heap = create(policies[i]);
        struct model model = {heap, 200 * KIB, true, random_start(i), 0, {{nullptr, 0, 0}}};
        size_t whole = kmem_heap_stats(heap).largest_free;

        for (int step = 0; step < 4000; step++) {
            model_step(&model);
            if (step % 200 == 0)
                CHECK_EQ(kmem_heap_check(heap), KMEM_OK);
        }
        model_finish(&model);
        CHECK_EQ(kmem_heap_stats(heap).in_use, 0);
        CHECK(kmem_heap_alloc(heap, whole));
    }
}

TEST(every_policy_keeps_the_contract)
{
    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        struct kmem_heap *heap = create(policies[i]);
        char *p = MUST(kmem_heap_realloc(heap, nullptr, 100));

        CHECK(MUST(kmem_heap_alloc(heap, 0)) != MUST(kmem_heap_alloc(heap, 0)));
        pattern_fill(p, 100, i);
        CHECK(!kmem_heap_alloc(heap, 4 * GIB + 16) &&
              !kmem_heap_alloc(heap, opaque_size(SIZE_MAX)));
        CHECK(!kmem_heap_alloc_aligned(heap, 8, 24) && !kmem_heap_realloc(heap, opaque(p), MIB));
        CHECK(!kmem_heap_realloc(heap, opaque(p), opaque_size(SIZE_MAX)) &&
              pattern_holds(p, 100, i));
        kmem_heap_free(heap, nullptr);
        kmem_heap_free(heap, p + 16);
        take_report(KMEM_INVALID_FREE);
        CHECK_EQ(kmem_heap_size(heap, &heap), 0);
        take_report(KMEM_INVALID_FREE);
        CHECK(!kmem_heap_realloc(heap, opaque(p), 0));
        kmem_heap_free(heap, p);
        CHECK_EQ(take_report(KMEM_DOUBLE_FREE)->address, p);
    }
}

/* Which of three holes takes 150 bytes; 3 means the space after them. */
static size_t hole_chosen(unsigned policy)
{
    static const size_t sizes[] = {1000, 200, 400};
    struct kmem_heap *heap = create(policy);
    char *holes[3], *p;

    for (size_t i = 0; i < 3; i++) {
        holes[i] = MUST(kmem_heap_alloc(heap, sizes[i]));
        MUST(kmem_heap_alloc(heap, 8));
    }
    for (size_t i = 0; i < 3; i++)
        kmem_heap_free(heap, holes[i]);
    p = MUST(kmem_heap_alloc(heap, 150));
    for (size_t i = 0; i < 3; i++)
        if (p == holes[i])
            return i;
    return 3;
}

TEST(each_policy_picks_its_own_hole)
{
    CHECK_EQ(hole_chosen(KMEM_FIRST_FIT), 0);
    CHECK_EQ(hole_chosen(KMEM_BEST_FIT), 1);
    CHECK_EQ(hole_chosen(KMEM_BINS), 1);
    CHECK_EQ(hole_chosen(KMEM_NEXT_FIT), 3);
}

TEST(deferred_merging_waits_until_nothing_fits)
{
    struct kmem_heap *heap = create(KMEM_FIRST_FIT | KMEM_DEFERRED);
    void *a = MUST(kmem_heap_alloc(heap, 100 * KIB)), *b = MUST(kmem_heap_alloc(heap, 100 * KIB));

    kmem_heap_free(heap, a);
    kmem_heap_free(heap, b);
    CHECK_LE(200 * KIB, kmem_heap_stats(heap).cached);
    CHECK(kmem_heap_alloc(heap, 150 * KIB) == a);
    CHECK_EQ(kmem_heap_stats(heap).cached, 0);
}

TEST(a_bad_instance_is_refused)
{
    struct kmem_heap *heap = nullptr;

    CHECK_EQ(kmem_heap_create(&heap, memory, 8, KMEM_BINS), KMEM_ERR_TOO_SMALL);
    CHECK_EQ(kmem_heap_create(&heap, (void *)GIB, 65 * GIB, KMEM_BINS), KMEM_ERR_TOO_LARGE);
    CHECK_EQ(kmem_heap_create(&heap, nullptr, MIB, KMEM_BINS), KMEM_ERR_BAD_ADDRESS);
    CHECK_EQ(kmem_heap_create(&heap, (void *)-MIB, MIB, KMEM_BINS), KMEM_ERR_BAD_ADDRESS);
    CHECK_EQ(kmem_heap_create(&heap, memory, sizeof memory, KMEM_DEFERRED), KMEM_ERR_UNSUPPORTED);
    CHECK(!heap);
}

TEST(an_instance_survives_damage)
{
    for (size_t i = 0; i < COUNT_OF(policies) && !(policies[i] & KMEM_DEFERRED); i++) {
        struct kmem_heap *heap = create(policies[i]);
        char *a = MUST(kmem_heap_alloc(heap, 200)), *b = MUST(kmem_heap_alloc(heap, 200)), *next;

        kmem_heap_free(heap, a);
        set_bytes(a, 16, 0x41);
        CHECK_EQ(kmem_heap_check(heap), KMEM_ERR_DAMAGED);
        CHECK_EQ(take_report(KMEM_USE_AFTER_FREE)->address, a);
        kmem_heap_free(heap, b);
        CHECK_EQ(take_report(KMEM_USE_AFTER_FREE)->address, a);
        next = MUST(kmem_heap_alloc(heap, 200));
        CHECK(next != a && next != b);
        CHECK_EQ(kmem_heap_check(heap), KMEM_OK);
    }
}
