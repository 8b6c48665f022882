/* Misuse is reported, and no damage makes a check loop. */
#include "promise.h"

#define RAM   (16 * MIB)
#define COUNT 12

static void check_a_double_free(size_t size, size_t frees_between)
{
    struct kmem_pool *pool = MUST(kmem_pool_create("twice", size, 0, nullptr));
    void *objects[COUNT], *victim = MUST(kmem_pool_alloc(pool));

    for (size_t i = 0; i < COUNT; i++)
        objects[i] = MUST(kmem_pool_alloc(pool));
    kmem_pool_free(pool, victim);
    for (size_t i = 0; i < frees_between; i++)
        kmem_pool_free(pool, objects[i]);
    memset(victim, 0, size); /* as a destructor that runs twice would */
    kmem_pool_free(pool, victim);
    CHECK(take_reports() == 1 && last_report == KMEM_DOUBLE_FREE);
    for (size_t i = 0; i < COUNT; i++) {
        objects[i] = MUST(kmem_pool_alloc(pool));
        for (size_t earlier = 0; earlier < i; earlier++)
            CHECK(objects[earlier] != objects[i]);
    }
    take_reports(); /* the cleared link is damage too */
}

PROMISE(a_pool_object_that_is_cleared_and_freed_again_is_reported, REGION | HOOKS)
{
    memory_start(RAM);
    cpus_start(1);
    count_reports();
    for (size_t size = 16; size < 5000; size *= 3)
        for (size_t between = 0; between < COUNT; between += 5)
            check_a_double_free(size, between);
}

/*
 * Frees blocks with live ones between them, and leads the first back to one that was freed later.
 * The forged link passes its own check, or that would stop a walk before it went round.
 */
static void free_into_a_loop(struct kmem_heap *heap, size_t size, bool on_a_quick_list)
{
    uintptr_t *blocks[COUNT], *first, *last;

    for (size_t i = 0; i < COUNT; i++)
        blocks[i] = MUST(heap ? kmem_heap_alloc(heap, size) : kmalloc(size));
    for (size_t i = 1; i < 8; i += 2)
        if (heap)
            kmem_heap_free(heap, blocks[i]);
        else
            kfree(MUST(blocks[i]));
    first = blocks[1];
    last = blocks[7];
    if (on_a_quick_list) {
        first[1] += last[0] - first[0];
        first[0] = last[0];
    } else { /* `next` and its check become copies of `prev` and its check */
        first[0] = first[1];
        memcpy(&first[2], (char *)&first[2] + 2, 2);
    }
}

static void check_ends_with_a_report(struct kmem_heap *heap)
{
    CHECK((heap ? kmem_heap_check(heap) : kmem_check()) == KMEM_ERR_DAMAGED && take_reports());
}

PROMISE(a_check_ends_on_a_looped_quick_list, REGION | HOOKS)
{
    NEEDS(!build.debug); /* where the links are not in the payload */
    memory_start(RAM);
    cpus_start(1);
    count_reports();
    free_into_a_loop(nullptr, 56, true);
    check_ends_with_a_report(nullptr);
}

PROMISE(a_check_ends_on_a_looped_bin, REGION | HOOKS)
{
    NEEDS(!build.debug); /* where the links are not in the payload */
    memory_start(RAM);
    count_reports();
    free_into_a_loop(nullptr, 45000, false);
    check_ends_with_a_report(nullptr);
    CHECK(kmem_stats().backed);
}

PROMISE(a_check_ends_on_a_looped_bin_of_a_separate_heap, REGION)
{
    struct kmem_heap *heap;

    CHECK(kmem_heap_create(&heap, host_pages(MIB), MIB, KMEM_BINS) == KMEM_OK);
    count_reports();
    free_into_a_loop(heap, 3000, false);
    check_ends_with_a_report(heap);
    CHECK(kmem_heap_stats(heap).backed);
}

PROMISE(a_search_ends_on_a_looped_bin, REGION)
{
    const size_t size = 3000, in_the_same_bin = size + 32;
    struct kmem_heap *heap;

    CHECK(kmem_heap_create(&heap, host_pages(MIB), MIB, KMEM_BINS) == KMEM_OK);
    MUST(kmem_heap_alloc(heap, kmem_heap_stats(heap).largest_free - COUNT * size - size / 2));
    free_into_a_loop(heap, size, false);
    CHECK(!kmem_heap_alloc(heap, in_the_same_bin));
}
