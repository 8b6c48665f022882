/* KMEM_COPY stands for memcpy. The port's own fails the promise if its ranges overlap. */
#include "promise.h"

#define RAM (900 * KIB)

static void *reallocate(struct kmem_heap *heap, void *p, size_t size)
{
    return heap ? kmem_heap_realloc(heap, p, size) : krealloc(p, size);
}

/* The only room for the block to grow is a smaller gap just below it. */
static void slide_down(struct kmem_heap *heap, size_t gap, size_t size)
{
    void *below = MUST(reallocate(heap, nullptr, gap));
    uint8_t *block = MUST(reallocate(heap, nullptr, size));
    uintptr_t old = (uintptr_t)block;

    for (size_t filler = RAM; filler > 8;)
        if (!reallocate(heap, nullptr, filler))
            filler /= 2;
    for (size_t i = 0; i < size; i++)
        block[i] = (uint8_t)(i % 251);
    CHECK(!reallocate(heap, below, 0));
    block = MUST(reallocate(heap, block, size + gap / 2));
    CHECK(old - (uintptr_t)block - 1 < size);
    for (size_t i = 0; i < size; i++)
        CHECK(block[i] == i % 251);
}

PROMISE(a_block_that_slides_over_itself_is_not_given_to_memcpy, REGION)
{
    NEEDS(!build.debug); /* where krealloc always moves the block away */
    memory_start(RAM);
    slide_down(nullptr, 50000, 333000);
}
