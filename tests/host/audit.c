/* kmem on the simulated machine, with tests that reach inside to damage each structure. */
#define KMEM_PORT "../tests/host/machine.h"
#include "../../mm/kmem.c"
#include "../suite/test.h"

static struct free_block *binned;
static struct cached *listed;
static struct kmem_pool *pool;

/* A heap with something in a bin, a quick list, the depot and a slab. Nothing is freed after. */
static void furnish(void)
{
    void *hole, *chain = nullptr;

    REQUIRE(!debug_build(), "the default build");
    machine_power_on();
    CHECK_EQ(kmem_init_paging(MACHINE_WINDOW, GIB), KMEM_OK);
    pool = MUST(kmem_pool_create("audited", 64, 0, nullptr));
    kmem_pool_free(pool, MUST(kmem_pool_alloc(pool)));
    slab_enlist(pool, MUST(slab_create(pool, 0)));
    pool->slabs++;
    hole = MUST(kmalloc(40000));
    MUST(kmalloc(40000));
    chain_grow(&chain, 1000, 1000);
    chain_free(&chain);
    take_lock();
    lists_drain_step(&shared_cache);
    drop_lock();
    kfree(opaque(hole));
    heap_bin_remainder(&small_heap);
    binned = MUST(row_locate(row_holding((uintptr_t)hole), (uintptr_t)hole, nullptr));
    listed = shared_cache.head[units_for(1000)];
    CHECK_EQ(kmem_check(), KMEM_OK);
}

/* Flips `bits` in a byte, and then flips them back. */
static void check_names(void *byte, uint8_t bits, const char *named)
{
    const struct kmem_report *reports;
    const char *text;

    *(uint8_t *)byte ^= bits;
    CHECK_EQ(kmem_check(), KMEM_ERR_DAMAGED);
    CHECK_EQ(take_reports(&reports), 1);
    kmem_print_report(reports, capture_write, nullptr);
    text = capture_take();
    if (!EXPECT(text_contains(text, named)))
        test_print("# wanted '%s' in: %s", named, text);
    *(uint8_t *)byte ^= bits;
    CHECK_EQ(kmem_check(), KMEM_OK);
}

BARE_TEST(check_names_damaged_tags)
{
    struct block *right;

    furnish();
    right = block_right(&binned->tag);
    check_names(&right->units, 1, "header");
    check_names(&right->check, 1, "header");
    check_names(&right->state, 1, "header");
    check_names(&right->left, LEFT_FREE ^ LEFT_TAKEN, "header");
    check_names(&right->state, BLOCK_USED ^ BLOCK_FENCE, "fence");
    check_names(&right->state, BLOCK_USED ^ BLOCK_CACHED, "quick lists and the cached blocks");
    check_names(&footer_before(right)->units, 1, "footer");
    check_names(&row_holding((uintptr_t)right).fence->check, 1, "header");
}

BARE_TEST(check_names_damaged_bins)
{
    furnish();
    check_names(&binned->next, 0x10, "list link");
    check_names(&binned->prev, 0x10, "list link");
    check_names(&small_heap.bins.in_use[0], 0x08, "bitmap");
    check_names(&small_heap.bins.words_in_use, 0x80, "bitmap");
    check_names(&small_heap.bins.count, 1, "the bins and the free blocks");
    check_names(&small_heap.free_units, 1, "the bins and the free blocks");
    small_heap.bins.head[3] = binned;
    small_heap.bins.in_use[0] |= 0x08;
    small_heap.bins.words_in_use |= 1;
    CHECK_EQ(kmem_check(), KMEM_ERR_DAMAGED);
    CHECK(text_contains(take_report(KMEM_CORRUPTION)->detail, "does not belong"));
}

BARE_TEST(check_names_damaged_lists)
{
    furnish();
    check_names(&listed->next, 0x10, "list link");
    check_names(&block_of(listed)->state, BLOCK_USED ^ BLOCK_CACHED, "does not belong");
    check_names(&shared_cache.allowance.room, 1, "its count");
    check_names(&chain_depot.top[units_for(1000)]->guard, 1, "list link");
    check_names(&chain_depot.top[units_for(1000)]->below, 0x10, "list link");
    check_names(&chain_depot.top[units_for(1000)]->next->guard, 1, "list link");
}

BARE_TEST(check_names_damaged_segments_and_slabs)
{
    furnish();
    check_names(&space.zones[ZONE_LOW]->height, 2, "address range");
    MUST(kmem_map(KMEM_PAGE, KMEM_WRITE));
    MUST(kmem_map(KMEM_PAGE, KMEM_WRITE));
    check_names(&space.zones[ZONE_HIGH]->child[!space.zones[ZONE_HIGH]->child[0]]->parent, 0x10,
                "address range");
    check_names(&heap_totals.backed, 1, "segment");
    check_names(&pool->partial->origin, 1, "slab was overwritten");
    check_names(&pool->partial->free_count, 1, "its free list");
    check_names(&pool->partial->free->guard, 1, "use after free");
}

TEST(each_size_has_the_next_coarse_one_and_that_has_its_list)
{
    for (size_t units = LEAST_COARSE_UNITS + 1; units <= COARSE_UNITS; units++) {
        struct coarse_size coarse = coarse_size_for(units);

        CHECK(coarse.units >= units && coarse.units <= units + units / 8);
        CHECK(coarse.units == round_up_coarsely(units) && coarse.list < BLOCK_LISTS);
        CHECK_EQ(list_item_units(coarse.list), coarse.units);
    }
}

BARE_TEST(a_list_that_is_sent_on_stops_at_a_damaged_link)
{
    static struct kmem_cpu cpu;
    struct cpu_cache *cache = cache_of(&cpu);
    struct cached *damaged = nullptr;

    furnish();
    take_lock();
    for (size_t size = 200; size <= 300; size += 100) {
        struct block *block = heap_take(&small_heap, heap_fit(&small_heap, units_for(size)), 0,
                                        units_for(size), BLOCK_CACHED);

        CHECK(list_put(cache, block->units, block_payload(block)));
        damaged = damaged ? damaged : block_payload(block);
    }
    damaged->guard ^= 1;
    CHECK(!lists_drain_step(cache) && depot_top(units_for(300)) && !item_notes.damage);
    CHECK(!lists_drain_step(cache) && !depot_top(units_for(200)));
    CHECK(lists_drain_step(cache) && !cache->allowance.units);
    unlock_and_report(0);
    CHECK(take_report(KMEM_USE_AFTER_FREE)->block == damaged);
}

BARE_TEST(a_merge_in_bulk_outlives_the_task_that_began_it)
{
    furnish();
    take_lock();
    begin_walk();
    while (!bulk.is_watching)
        bulk_step();
    small_heap.cursors = nullptr;
    bulk_take_over();
    drop_lock();
    CHECK(!small_heap.cursors && !kmem_stats().cached && kmem_check() == KMEM_OK);
    kfree(MUST(kmalloc(100)));
    CHECK(kmem_stats().cached);
}

TEST(a_failed_assertion_names_its_function_and_condition)
{
    REQUIRE(KMEM_ASSERTS, "DEBUG=1");
    machine.captured_log = capture_write;
    CHECK(!space_at(0));
    CHECK(text_begins(capture_take(), "kmem: in space_at, this does not hold: the_lock.held\n"));
    CHECK_EQ(machine.panics, 1);
}

TEST(only_whole_words_that_are_mapped_can_be_read)
{
    const uintptr_t word = (uintptr_t)&binned, not_canonical = (uintptr_t)1 << 60;

    CHECK(can_read(word) && !can_read(word + 4) && !can_read(8) && !can_read(not_canonical));
}

TEST(kmems_own_tables_keep_no_block_alive)
{
    struct kmem_leaks found;

    REQUIRE(kmem_add_root(known_groups, sizeof known_groups) == KMEM_OK, "DEBUG=1");
    known_groups[0] = (uintptr_t)MUST(kmalloc(MIB));
    CHECK(kmem_collect(&found) == KMEM_OK && found.blocks == 1);
    take_report(KMEM_LEAK);
}
