/* The leak scan, checkpoints, failure injection and recording. */
#include "sites.h"

struct node {
    struct node *next;
    char *data;
};

static void *root[2];

/* With its roots dropped, the platform's own mappings are lost too. */
static kmem_report_fn *runners_handler;
static size_t lost_mappings;

static void pass_on_all_but_mappings(const struct kmem_report *report)
{
    if (report->noun && text_begins(report->noun, "mapping"))
        lost_mappings += report->count;
    else
        runners_handler(report);
}

static void begin_scan(void)
{
    REQUIRE(debug_build(), "DEBUG=1");
    REQUIRE(!kmem_count_live().blocks, "an empty heap");
    platform_drop_roots();
    root[0] = root[1] = nullptr;
    CHECK_EQ(kmem_add_root(root, sizeof root), KMEM_OK);
}

static void forget_reports(void)
{
    const struct kmem_report *reports;

    take_reports(&reports);
}

static size_t leaks_found(int (*scan)(struct kmem_leaks *found))
{
    struct kmem_leaks found = {0, 0};
    int error;

    forget_reports();
    lost_mappings = 0;
    runners_handler = kmem_set_report_handler(pass_on_all_but_mappings);
    error = scan(&found);
    kmem_set_report_handler(runners_handler);
    CHECK_EQ(error, KMEM_OK);
    return found.blocks - lost_mappings;
}

static void end_scan(void)
{
    root[0] = root[1] = nullptr;
    leaks_found(kmem_collect);
    forget_reports();
    CHECK_EQ(kmem_remove_root(root), KMEM_OK);
    CHECK_EQ(kmem_count_live().blocks, 0);
}

TEST(leaks_are_counted)
{
    struct kmem_leaks before = kmem_count_live(), after;
    void *chain = nullptr;

    chain_grow(&chain, 104, 7);
    after = kmem_count_live();
    CHECK(after.blocks == before.blocks + 7 && after.bytes >= before.bytes + (size_t)7 * 104);
    chain_free(&chain);
}

static void leak_from_two_sites(void)
{
    for (size_t i = 0; i < opaque_size(3); i++)
        MUST(allocating_site(100));
    MUST(other_allocating_site(7));
    root[0] = MUST(allocating_site(50));
}

TEST(leaks_are_grouped_by_call_site)
{
    const struct kmem_report *reports, *three, *one;

    begin_scan();
    leak_from_two_sites();
    CHECK_EQ(leaks_found(kmem_scan_leaks), 4);
    CHECK_EQ(take_reports(&reports), 2);
    three = &reports[0];
    one = &reports[1];
    CHECK(three->kind == KMEM_LEAK && three->count == 3 && three->size == 300);
    CHECK(NAMES(three->allocated, allocating_site) && ksize((void *)three->address) == 100);
    CHECK(one->size == 7 && NAMES(one->allocated, other_allocating_site));
    kmem_print_report(three, capture_write, nullptr);
    CHECK(text_contains(capture_take(), "300 bytes in 3 blocks"));
    end_scan();
}

static void build_a_cycle_and_a_family(void)
{
    struct node *a = MUST(kzalloc(sizeof *a)), *b = MUST(kzalloc(sizeof *b));
    struct node *parent = MUST(kzalloc(sizeof *parent));

    a->next = b;
    b->next = a;
    root[0] = &a->data;
    parent->data = (char *)MUST(kmalloc(1000)) + 999;
    root[1] = parent;
}

TEST(the_scan_follows_interior_pointers_and_finds_cycles_and_orphans)
{
    begin_scan();
    build_a_cycle_and_a_family();
    CHECK_EQ(leaks_found(kmem_scan_leaks), 0);
    root[0] = nullptr;
    CHECK_EQ(leaks_found(kmem_scan_leaks), 2);
    kfree(root[1]);
    CHECK_EQ(leaks_found(kmem_collect), 3);
    CHECK_EQ(leaks_found(kmem_scan_leaks), 0);
    end_scan();
}

static void leak_an_object_and_a_guarded_block(struct kmem_pool *pool)
{
    root[0] = MUST(kmem_pool_alloc(pool));
    MUST(kmem_pool_alloc(pool));
    kmem_guard_blocks(1);
    *(void **)root[0] = MUST(kmalloc(10));
    MUST(kmalloc(10));
    kmem_guard_blocks(0);
}

TEST(the_scan_covers_pools_and_guarded_blocks)
{
    struct kmem_pool *pool;

    begin_scan();
    pool = MUST(kmem_pool_create("scanned", 64, 0, nullptr));
    leak_an_object_and_a_guarded_block(pool);
    CHECK_EQ(leaks_found(kmem_collect), 2);
    CHECK_EQ(kmem_pool_stats(pool).live, 1);
    end_scan();
    CHECK_EQ(kmem_pool_destroy(pool), KMEM_OK);
}

TEST(the_scan_copes_with_a_million_nodes)
{
    REQUIRE(!debug_build() || platform_free_memory() > 300 * MIB, "300 MiB");
    begin_scan();
    CHECK_EQ(chain_grow(&root[0], 8, 1000000), 1000000);
    CHECK_EQ(leaks_found(kmem_scan_leaks), 0);
    chain_free(&root[0]);
    end_scan();
}

TEST(a_checkpoint_lists_what_is_newer_and_live)
{
    const struct kmem_report *report;
    void *old, *young;
    uint64_t checkpoint;

    REQUIRE(debug_build(), "DEBUG=1");
    old = MUST(other_allocating_site(10));
    checkpoint = kmem_checkpoint();
    kfree(MUST(other_allocating_site(20)));
    young = MUST(allocating_site(30));
    old = MUST(krealloc(old, 50000));
    CHECK_EQ(kmem_leaks_since(checkpoint, nullptr), KMEM_OK);
    report = take_report(KMEM_LEAK);
    CHECK(report->block == young && report->count == 1 &&
          NAMES(report->allocated, allocating_site));
    kfree(old);
    kfree(young);
}

TEST(the_nth_allocation_can_be_made_to_fail)
{
    void *chain = nullptr;

    REQUIRE(kmem_fail_nth(5) == KMEM_OK, "DEBUG=1");
    CHECK_EQ(chain_grow(&chain, 8, 10), 4);
    CHECK_EQ(chain_grow(&chain, 8, 10), 10);
    kmem_fail_nth(1);
    CHECK(krealloc(opaque(chain), 8) == chain && !krealloc(opaque(chain), 100));
    chain_free(&chain);
}

static uint64_t failures_with(uint64_t seed)
{
    uint64_t failed = 0;

    kmem_fail_randomly(250000, seed);
    for (int i = 0; i < 64; i++) {
        void *p = opaque(kmalloc(8));

        failed = failed << 1 | !p;
        kfree(p);
    }
    kmem_fail_randomly(0, 0);
    return failed;
}

TEST(a_seeded_fraction_can_be_made_to_fail)
{
    size_t failures = 0;

    REQUIRE(debug_build(), "DEBUG=1");
    CHECK(failures_with(1) == failures_with(1) && failures_with(1) != failures_with(2));
    for (uint64_t seed = 0; seed < 25; seed++)
        for (uint64_t failed = failures_with(seed); failed; failed &= failed - 1)
            failures++;
    CHECK(failures > 320 && failures < 480);
    CHECK_EQ(kmem_fail_randomly(1000001, 0), KMEM_ERR_TOO_LARGE);
}

TEST(recording_writes_a_trace)
{
    void *old, *a, *b;

    REQUIRE(debug_build(), "DEBUG=1");
    old = MUST(kmalloc(5));
    kmem_record(capture_write, nullptr);
    a = MUST(kmalloc(10));
    b = MUST(kzalloc(20));
    kfree(old);
    a = MUST(krealloc(a, 30000));
    kfree(b);
    kfree(a);
    kmem_record(nullptr, nullptr);
    CHECK(text_begins(capture_take(), "a 0 10\na 1 20\nr 0 30000\nf 1\nf 0\n"));
}

TEST(the_default_build_says_what_needs_debug)
{
    REQUIRE(!debug_build(), "the default build");
    CHECK(kmem_add_root(root, 8) == KMEM_ERR_NEEDS_DEBUG && kmem_remove_root(root));
    CHECK(kmem_scan_leaks(nullptr) == KMEM_ERR_NEEDS_DEBUG && kmem_collect(nullptr));
    CHECK(kmem_leaks_since(kmem_checkpoint(), nullptr) == KMEM_ERR_NEEDS_DEBUG);
    CHECK(kmem_guard_blocks(1) && kmem_fail_nth(1) && kmem_fail_randomly(1, 1));
    CHECK_EQ(kmem_record(capture_write, nullptr), KMEM_ERR_NEEDS_DEBUG);
}
