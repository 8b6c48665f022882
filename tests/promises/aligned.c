/* Alignment costs addresses, and not memory. */
#include "promise.h"

#define RAM (24 * MIB)

static void *blocks[RAM / KMEM_PAGE];

static size_t take_aligned(size_t size, size_t align, size_t most)
{
    size_t count = 0;

    for (; count < most && (blocks[count] = kmalloc_aligned(size, align)); count++)
        CHECK((uintptr_t)blocks[count] % align == 0);
    return count;
}

static void free_blocks(size_t count)
{
    shuffle(blocks, count);
    while (count)
        kfree(blocks[--count]);
}

PROMISE(aligned_pages_cost_their_own_size, ANY_SUPPLY)
{
    NEEDS(!build.debug); /* red zones take the pages on each side */
    memory_start(RAM);
    for (size_t size = KMEM_PAGE; size <= 4 * KMEM_PAGE; size *= 2) {
        for (size_t align = KMEM_PAGE; align <= size; align *= 2) {
            size_t count = take_aligned(size, align, COUNT_OF(blocks));

            /* Records of one size's blocks break up some of the pages that the last one left. */
            if (count * size < (align == size ? RAM / 10 * 9 : RAM / 5 * 4))
                fail("only %zu blocks of %zu, aligned to %zu", count, size, align);
            free_blocks(count);
        }
    }
    CHECK(kmem_check() == KMEM_OK);
}

/* Work that grows with the heap drops the lock between its steps, which counts them. */
PROMISE(freeing_many_aligned_pages_takes_a_step_or_so_for_each, GROWING)
{
    size_t count;

    NEEDS(!build.debug);
    memory_start(4 * RAM);
    kmem_set_idle_limit(2 * RAM);
    count = take_aligned(KMEM_PAGE, KMEM_PAGE, COUNT_OF(blocks));
    for (size_t i = 0; i < 10 * count; i++) /* or it would pass for a loop */
        kfree(MUST(kmalloc(100)));
    locks_taken = 0;
    free_blocks(count);
    MUST(kmalloc(RAM / 2));
    CHECK(count == COUNT_OF(blocks));
    CHECK_LE(locks_taken, 8 * count);
}

PROMISE(a_large_alignment_is_not_paid_for_in_frames, WINDOWED)
{
    const size_t sizes[] = {48, KMEM_PAGE, 5 * KMEM_PAGE + 8};

    memory_start(RAM);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        CHECK_LE(20, take_aligned(sizes[i], 2 * MIB, 20));
        kmem_trim();
        CHECK_LE(memory_used(), 20 * (sizes[i] + 4 * KMEM_PAGE) + 128 * KIB);
        free_blocks(20);
    }
    kfree(MUST(kmalloc_aligned(100, 32 * MIB)));
    CHECK_LE(kmem_stats().peak, MIB);
}
