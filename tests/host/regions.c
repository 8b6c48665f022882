/* Height 1, and set-up that goes wrong. */
#include "../suite/model.h"
#include "machine.h"
#include "process.h"
#include <sys/mman.h>

static alignas(4096) char memory[MIB];

BARE_TEST(with_no_memory_kmalloc_gives_null)
{
    CHECK(!kmalloc(1) && !kzalloc(100000) && !kmem_map(1, KMEM_WRITE));
    CHECK(kmem_sbrk(0) == (void *)-1 && kmem_brk(memory) == KMEM_ERR_NOT_READY);
    CHECK(!kmem_pool_create("none", 8, 0, nullptr) && kmem_frame_alloc() == KMEM_NO_FRAME);
    CHECK(kmem_trim() == 0 && kmem_check() == KMEM_OK && !kmem_page_fault(0, 0));
}

BARE_TEST(a_region_alone_passes_the_model)
{
    struct model model = {nullptr, MIB, true, random_start(0), 0, {{nullptr, 0, 0}}};

    CHECK_EQ(kmem_add_region(memory + 3, sizeof memory - 3), KMEM_OK);
    CHECK(!kmalloc(4 * GIB + 16));
    for (int step = 0; step < 50000; step++)
        model_step(&model);
    model_finish(&model);
    CHECK_EQ(kmem_check(), KMEM_OK);
    CHECK(kmalloc(sizeof memory - KIB));
}

BARE_TEST(a_bad_region_is_refused_untouched)
{
    CHECK_EQ(kmem_add_region(memory + 4096, 4096), KMEM_OK);
    set_bytes(memory, 4096, 0x77);
    set_bytes(memory + 8192, 4096, 0x77);
    CHECK_EQ(kmem_add_region(memory, 8), KMEM_ERR_TOO_SMALL);
    CHECK_EQ(kmem_add_region(memory, 4112), KMEM_ERR_OVERLAP);
    CHECK_EQ(kmem_add_region(memory + 8000, 4000), KMEM_ERR_OVERLAP);
    CHECK_EQ(kmem_add_region(memory, 12288), KMEM_ERR_OVERLAP);
    CHECK_EQ(kmem_add_region(memory + 8192, -(uintptr_t)(memory + 8192)), KMEM_ERR_BAD_ADDRESS);
    CHECK_EQ(kmem_add_region(nullptr, MIB), KMEM_ERR_BAD_ADDRESS);
    CHECK_EQ(kmem_add_region((void *)(1UL << 60), MIB), KMEM_ERR_BAD_ADDRESS);
    CHECK_EQ(kmem_add_region(memory + 8192, 1UL << 50), KMEM_ERR_TOO_LARGE);
    CHECK(all_bytes_are(memory, 4096, 0x77) && all_bytes_are(memory + 8192, 4096, 0x77));
}

BARE_TEST(scattered_regions_are_all_used_and_never_merged)
{
    enum {
        PIECES = 100,
        STRIDE = 8192,
        PIECE = 4096
    };
    void *chain = nullptr;

    set_bytes(memory, sizeof memory, 0x77);
    for (size_t i = 0; i < PIECES; i++)
        CHECK_EQ(kmem_add_region(memory + i * 37 % PIECES * STRIDE, PIECE), KMEM_OK);
    for (int round = 0; round < 2; round++) {
        CHECK_EQ(chain_grow(&chain, 3000, SIZE_MAX), PIECES);
        chain_free(&chain);
        CHECK(!kmalloc(PIECE));
    }
    for (size_t i = 0; i < PIECES; i++)
        CHECK(all_bytes_are(memory + i * STRIDE + PIECE, STRIDE - PIECE, 0x77));

    for (size_t i = 0; i < PIECES; i++)
        CHECK_EQ(kmem_add_region(memory + i * STRIDE + PIECE, STRIDE - PIECE), KMEM_OK);
    CHECK(kmalloc((size_t)PIECES * STRIDE - KIB));
    CHECK_EQ(kmem_check(), KMEM_OK);
}

BARE_TEST(regions_around_the_largest_block_size_are_usable)
{
    const size_t sizes[] = {KMEM_MAX_SIZE - 8, KMEM_MAX_SIZE, KMEM_MAX_SIZE + 8, 64 * GIB - 8,
                            64 * GIB,          64 * GIB + 8,  65 * GIB};

    REQUIRE(!debug_build(), "blocks that are not filled");
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        char *region = mmap(nullptr, 65 * GIB, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

        REQUIRE(region != MAP_FAILED, "address space that is not charged for");
        CHECK_EQ(kmem_add_region(region, sizes[i]), KMEM_OK);
        CHECK(kmalloc(31 * GIB) && kmalloc(31 * GIB));
        CHECK_EQ(kmem_check(), KMEM_OK);
    }
}

BARE_TEST(early_blocks_outlive_attaching_paging)
{
    void *early, *late;

    CHECK_EQ(kmem_add_region(memory, 64 * KIB), KMEM_OK);
    early = MUST(kmalloc(1000));
    pattern_fill(early, 1000, 15);
    CHECK(!kmalloc(MIB));
    platform_start();
    late = MUST(kmalloc(MIB));
    CHECK(pattern_holds(early, 1000, 15));
    early = MUST(krealloc(early, 2 * MIB));
    CHECK(pattern_holds(early, 1000, 15));
    kfree(early);
    kfree(late);
    kmem_trim();
    CHECK_EQ(kmem_count_live().blocks, 0);
    CHECK_EQ(kmem_stats().backed, 64 * KIB);
    CHECK_EQ(kmem_add_region(MACHINE_WINDOW, MIB), KMEM_ERR_OVERLAP);
}

BARE_TEST(bad_set_up_gets_a_named_error)
{
    static const struct kmem_range tiny = {0x1000, 0x800, true};
    struct kmem_hooks no_hooks = {.map = nullptr};
    char *window = MACHINE_WINDOW;
    struct kmem_tables tables;

    CHECK_EQ(kmem_init_paging(window, GIB), KMEM_ERR_NOT_READY);
    CHECK_EQ(kmem_tables_create(&tables, KMEM_NO_LIMIT), KMEM_ERR_NOT_READY);
    CHECK_EQ(kmem_init_frames(&tiny, 1, 0), KMEM_ERR_TOO_SMALL);
    CHECK_EQ(kmem_init_frames(&tiny, 1, 8), KMEM_ERR_UNALIGNED);
    CHECK_EQ(kmem_init_frames(&tiny, KMEM_MAX_RANGES + 1, 0), KMEM_ERR_TOO_LARGE);
    machine_power_on();
    CHECK_EQ(kmem_init_frames(&tiny, 1, 0), KMEM_ERR_ALREADY);

    CHECK_EQ(kmem_init_paging(window + 8, GIB), KMEM_ERR_UNALIGNED);
    CHECK_EQ(kmem_init_paging((void *)(1UL << 47), GIB), KMEM_ERR_BAD_ADDRESS);
    CHECK_EQ(kmem_init_paging(nullptr, GIB), KMEM_ERR_BAD_ADDRESS);
    CHECK_EQ(kmem_init_paging(window, KMEM_PAGE), KMEM_ERR_TOO_SMALL);
    CHECK_EQ(kmem_init_hooks(window, GIB, nullptr), KMEM_ERR_MISSING_HOOK);
    CHECK_EQ(kmem_init_hooks(window, GIB, &no_hooks), KMEM_ERR_MISSING_HOOK);
    CHECK_EQ(kmem_page_map(&machine.tables, (uintptr_t)window + GIB, 0, KMEM_PAGE, 0), KMEM_OK);
    CHECK_EQ(kmem_init_paging(window, 2 * GIB), KMEM_ERR_OVERLAP);
    CHECK_EQ(kmem_init_paging(window, MIB), KMEM_OK);
    CHECK_EQ(kmem_init_paging(window, MIB), KMEM_ERR_ALREADY);

    /* A window that is full fails cleanly too. */
    CHECK(kmalloc(MIB / 2) && !kmalloc(MIB / 2) && !kmem_map(MIB / 2, KMEM_WRITE));
    CHECK(kmem_sbrk(MIB / 2) == (void *)-1);
}

BARE_TEST(damage_to_a_cached_header_is_reported_once_though_two_calls_meet_it)
{
    char *unlisted, *cached;

    REQUIRE(!debug_build(), "the default build");
    CHECK_EQ(kmem_add_region(memory, sizeof memory), KMEM_OK);
    unlisted = MUST(kmalloc(40000));
    cached = MUST(kmalloc(3000));
    CHECK(cached == unlisted + ksize(unlisted) + 8);
    kfree(opaque(cached));
    flip(cached - 1);
    kfree(unlisted);
    CHECK_EQ(take_report(KMEM_UNDERFLOW)->address, cached - 8);
    CHECK(MUST(kmalloc(3000)) != cached);
}

BARE_TEST(a_merge_stops_at_a_damaged_link_in_mid_list)
{
    char *blocks[3];

    REQUIRE(!debug_build(), "the default build");
    CHECK_EQ(kmem_add_region(memory, sizeof memory), KMEM_OK);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = MUST(kmalloc(40));
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        kfree(opaque(blocks[i]));
    flip(blocks[1] + 5);
    kmem_trim();
    CHECK(take_report(KMEM_USE_AFTER_FREE)->block == blocks[1]);
    for (int i = 0; i < 100; i++)
        CHECK(MUST(kmalloc(40)) != blocks[1]);
}

BARE_TEST(a_window_that_runs_out_of_tables_keeps_none)
{
    machine_power_on();
    for (size_t frames = 0; frames <= 3; frames++) {
        leave_only(frames * KMEM_PAGE);
        CHECK_EQ(kmem_init_paging(MACHINE_WINDOW, 3 * KMEM_SPACE_UNIT),
                 frames < 3 ? KMEM_ERR_NO_MEMORY : KMEM_OK);
        CHECK_EQ(kmem_frame_stats().free, frames % 3);
    }
}
