/* A page source. The one in memory.c checks each length, and that pieces come back whole. */
#include "promise.h"

#define RAM (60 * MIB)

static void check_a_source_of(size_t granule)
{
    static size_t *blocks[1500];

    source.granule = granule;
    memory_start(RAM);
    for (size_t turn = 0; turn < 8 * COUNT_OF(blocks); turn++) {
        size_t i = random_below(COUNT_OF(blocks));

        CHECK(!blocks[i] || *blocks[i] == i);
        blocks[i] = MUST(krealloc(blocks[i], random_size(8, i < 8 ? 4 * MIB : 32 * KIB)));
        *blocks[i] = i;
    }
    CHECK(kmem_check() == KMEM_OK && kmem_stats().backed <= memory_used());
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        kfree(blocks[i]);
    kmem_trim();
    CHECK_LE(memory_used(), 0);
}

PROMISE(a_source_of_pages_gets_them_all_back, SOURCE)
{
    check_a_source_of(0);
}

PROMISE(a_source_of_an_odd_granule_gets_them_all_back, SOURCE)
{
    check_a_source_of(5 * KMEM_PAGE);
}

PROMISE(a_source_of_large_pages_gets_them_all_back, SOURCE)
{
    check_a_source_of(KMEM_LARGE_PAGE);
}

PROMISE(a_source_of_large_pages_is_used_to_the_full, SOURCE)
{
    source.granule = KMEM_LARGE_PAGE;
    memory_start(RAM);
    for (size_t size = 3000; size < 200 * KIB; size *= 7) {
        void *chain = nullptr;

        CHECK_LE(RAM / 8 * 7, chain_grow(&chain, size, SIZE_MAX) * size);
        chain_free(&chain);
    }
}

PROMISE(a_bad_source_is_refused, SOURCE)
{
    const struct kmem_source no_take = {nullptr, source.give, 0},
                             ragged = {source.take, nullptr, 6000};

    CHECK(kmem_init_source(nullptr) == KMEM_ERR_MISSING_HOOK);
    CHECK(kmem_init_source(&no_take) == KMEM_ERR_MISSING_HOOK);
    CHECK(kmem_init_source(&ragged) == KMEM_ERR_UNALIGNED && !kmalloc(1));
    memory_start(RAM);
    CHECK(kmem_init_source(&source) == KMEM_ERR_ALREADY);
    CHECK(kmem_init_hooks(host_pages(MIB), MIB, &hooks) == KMEM_ERR_ALREADY);
    kfree(MUST(kmalloc(1)));
}
