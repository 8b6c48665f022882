/* Separate heaps serve all that fits, and are never confused with each other or with kmalloc. */
#include "promise.h"

#define HEAP_SIZE (3 * MIB)
#define HOLES     9

static struct kmem_heap *heap_in(void *memory, unsigned policy)
{
    struct kmem_heap *heap;

    CHECK(kmem_heap_create(&heap, memory, HEAP_SIZE, policy) == KMEM_OK);
    return heap;
}

/* Leaves a full heap with holes of nearly the same size, which share a bin. */
static void make_holes(struct kmem_heap *heap, size_t size, size_t align, void **holes)
{
    for (size_t i = 0; i < HOLES; i++) {
        holes[i] = MUST(kmem_heap_alloc_aligned(heap, size + random_below(size / 40), align));
        MUST(kmem_heap_alloc(heap, 2 * align + 100));
    }
    for (size_t filler = HEAP_SIZE; filler;)
        if (!kmem_heap_alloc(heap, filler))
            filler /= 2;
    shuffle(holes, HOLES);
}

PROMISE(a_separate_heap_serves_its_largest_free_block, REGION)
{
    void *memory = host_pages(HEAP_SIZE), *holes[HOLES];

    for (unsigned turn = 0; turn < 80; turn++) {
        struct kmem_heap *heap = heap_in(memory, turn % 4);

        make_holes(heap, random_size(2000, 256000), 16, holes);
        for (size_t i = 0; i < HOLES; i++)
            kmem_heap_free(heap, holes[i]);
        for (size_t i = 0; i < HOLES; i++) {
            size_t largest = kmem_heap_stats(heap).largest_free;

            CHECK(largest >= 2000 && !kmem_heap_alloc(heap, largest + 1));
            MUST(kmem_heap_alloc(heap, largest));
        }
    }
}

PROMISE(a_separate_heap_serves_an_aligned_request_that_just_fits, REGION)
{
    void *memory = host_pages(HEAP_SIZE), *holes[HOLES];

    for (unsigned turn = 0; turn < 80; turn++) {
        struct kmem_heap *heap = heap_in(memory, turn % 4);
        size_t size = random_size(2000, 128000), align = (size_t)32 << random_below(10);
        /* This hole is the first that the bins offer. It is long enough, but seldom aligned. */
        void *decoy = MUST(kmem_heap_alloc(heap, size + size / 40));

        MUST(kmem_heap_alloc(heap, 100));
        make_holes(heap, size, align, holes);
        for (size_t i = 0; i < HOLES; i++)
            kmem_heap_free(heap, holes[i]);
        kmem_heap_free(heap, decoy);
        for (size_t i = 0; i < HOLES; i++)
            CHECK((uintptr_t)MUST(kmem_heap_alloc_aligned(heap, size, align)) % align == 0);
        CHECK(kmem_heap_check(heap) == KMEM_OK);
    }
}

PROMISE(kmalloc_serves_its_largest_free_block, REGION)
{
    void *holes[HOLES], *rest = nullptr;

    NEEDS(!build.debug);
    memory_start(HEAP_SIZE);
    for (size_t i = 0; i < HOLES; i++) {
        holes[i] = MUST(kmalloc(150000 + random_below(3000)));
        MUST(kmalloc(40000));
    }
    chain_grow(&rest, 24, SIZE_MAX);
    for (size_t i = 0; i < HOLES; i++)
        kfree(holes[i]);
    for (size_t i = 0; i < HOLES; i++) {
        CHECK_LE(150000, kmem_stats().largest_free);
        MUST(kmalloc(kmem_stats().largest_free));
    }
}

static void check_that_kmalloc_refuses(void *stranger)
{
    kfree(MUST(stranger));
    CHECK(take_reports() == 1);
    CHECK(!krealloc(MUST(stranger), 90000) && take_reports() == 1);
}

static void check_that_heap_refuses(struct kmem_heap *heap, void *stranger)
{
    kmem_heap_free(heap, stranger);
    CHECK(take_reports() == 1);
    CHECK(!kmem_heap_realloc(heap, stranger, 90000) && take_reports() == 1);
}

/* One heap lies inside a block from kmalloc, so addresses alone do not tell whose a block is. */
PROMISE(a_block_of_another_heap_is_reported, ANY_SUPPLY)
{
    struct kmem_heap *inner, *outer;

    memory_start(8 * HEAP_SIZE);
    inner = heap_in(MUST(kmalloc(HEAP_SIZE)), KMEM_BINS);
    outer = heap_in(host_pages(HEAP_SIZE), KMEM_BEST_FIT);
    count_reports();
    for (size_t size = 8; size < MIB; size *= 5) {
        void *plain = MUST(kmalloc(size)), *of_inner = MUST(kmem_heap_alloc(inner, size));
        void *of_outer = MUST(kmem_heap_alloc(outer, size));

        check_that_kmalloc_refuses(of_inner);
        check_that_kmalloc_refuses(of_outer);
        check_that_heap_refuses(inner, plain);
        check_that_heap_refuses(inner, of_outer);
        check_that_heap_refuses(outer, of_inner);
        kfree(plain);
        kmem_heap_free(inner, of_inner);
        kmem_heap_free(outer, of_outer);
    }
    CHECK(!kmem_check() && !kmem_heap_check(inner) && !kmem_heap_check(outer) && !take_reports());
}
