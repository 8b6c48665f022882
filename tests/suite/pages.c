/* Page tables, at addresses that nothing else uses. */
#include "test.h"

#define SCRATCH ((uintptr_t)0x300000000000)

static const struct kmem_tables *tables;

static void require_tables(void)
{
    tables = platform_tables();
    REQUIRE(tables && gives_back(), "kmem's own page tables, and a port that unmaps");
}

static bool translates(uintptr_t virt, uint64_t phys, unsigned flags)
{
    uint64_t found = 0;
    unsigned found_flags = 0;

    return kmem_page_translate(tables, virt, &found, &found_flags) == KMEM_OK && found == phys &&
           found_flags == flags;
}

static uint64_t *top_entry(const struct kmem_tables *of, uintptr_t virt)
{
    return (uint64_t *)platform_physical(of->root) + (virt >> 39 & 511);
}

static bool is_unmapped(uintptr_t virt)
{
    return kmem_page_translate(tables, virt, nullptr, nullptr) == KMEM_ERR_NOT_MAPPED;
}

TEST(pages_map_protect_and_unmap)
{
    char *page = (char *)SCRATCH;
    uint64_t frame;

    require_tables();
    frame = kmem_frame_alloc();
    CHECK_EQ(kmem_page_map(tables, SCRATCH, frame, KMEM_PAGE, KMEM_WRITE), KMEM_OK);
    CHECK(translates(SCRATCH + 123, frame + 123, KMEM_WRITE));
    *(volatile uint8_t *)page = 0xc3; /* ret */
    CHECK_EQ(*(volatile uint8_t *)platform_physical(frame), 0xc3);
    CHECK(platform_faults(page, EXECUTES) && !platform_faults(page, WRITES));

    CHECK_EQ(kmem_page_protect(tables, SCRATCH, KMEM_PAGE, KMEM_EXEC), KMEM_OK);
    CHECK(translates(SCRATCH, frame, KMEM_EXEC));
    CHECK(platform_faults(page, WRITES));
    CHECK(!platform_faults(page, EXECUTES) && !platform_faults(page, READS));

    CHECK_EQ(kmem_page_unmap(tables, SCRATCH, KMEM_PAGE), KMEM_OK);
    CHECK(is_unmapped(SCRATCH) && platform_faults(page, READS));
    kmem_frame_free(frame);
}

TEST(large_pages_are_used_where_both_addresses_allow)
{
    const uintptr_t start = SCRATCH + KMEM_LARGE_PAGE - KMEM_PAGE;
    const size_t len = 2 * KMEM_LARGE_PAGE + 2 * KMEM_PAGE;
    const unsigned flags = KMEM_USER | KMEM_UNCACHED;

    require_tables();
    CHECK_EQ(kmem_page_map(tables, start, start - SCRATCH, len, flags | KMEM_LARGE), KMEM_OK);
    CHECK(translates(start, start - SCRATCH, flags));
    CHECK(translates(start + 3 * MIB, start - SCRATCH + 3 * MIB, flags | KMEM_LARGE));
    CHECK(translates(start + len - 1, start - SCRATCH + len - 1, flags) &&
          is_unmapped(start + len));
    CHECK_EQ(kmem_page_unmap(tables, start, 2 * KMEM_PAGE), KMEM_ERR_UNALIGNED);
    CHECK_EQ(kmem_page_protect(tables, start, len, KMEM_WRITE), KMEM_OK);
    CHECK(translates(start + MIB, start - SCRATCH + MIB, KMEM_WRITE | KMEM_UNCACHED | KMEM_LARGE));
    CHECK_EQ(kmem_page_unmap(tables, start, len), KMEM_OK);

    CHECK_EQ(kmem_page_map(tables, SCRATCH, KMEM_PAGE, KMEM_LARGE_PAGE, KMEM_LARGE), KMEM_OK);
    CHECK(translates(SCRATCH + MIB, MIB + KMEM_PAGE, KMEM_READ));
    CHECK_EQ(kmem_page_unmap(tables, SCRATCH, KMEM_LARGE_PAGE), KMEM_OK);
}

TEST(empty_page_tables_are_freed)
{
    size_t before = kmem_frame_stats().free;

    require_tables();
    CHECK_EQ(kmem_page_map(tables, SCRATCH, 0, 2 * KMEM_PAGE, KMEM_READ), KMEM_OK);
    CHECK_EQ(kmem_frame_stats().free, before - 3);
    CHECK_EQ(kmem_page_unmap(tables, SCRATCH, KMEM_PAGE), KMEM_OK);
    CHECK_EQ(kmem_frame_stats().free, before - 3);
    CHECK_EQ(kmem_page_unmap(tables, SCRATCH + KMEM_PAGE, KMEM_PAGE), KMEM_OK);
    CHECK_EQ(kmem_frame_stats().free, before);
}

TEST(a_mapping_that_runs_out_of_frames_undoes_itself)
{
    const uintptr_t start = SCRATCH + GIB - 3 * MIB;
    const size_t tables_needed = 1 + 2 + 4;

    require_tables();
    for (size_t frames = 0; frames <= tables_needed; frames++) {
        leave_only(frames * KMEM_PAGE);
        CHECK_EQ(kmem_page_map(tables, start, 0, 6 * MIB, KMEM_READ),
                 frames < tables_needed ? KMEM_ERR_NO_MEMORY : KMEM_OK);
        CHECK_EQ(is_unmapped(start), frames < tables_needed);
        CHECK_EQ(kmem_frame_stats().free, frames < tables_needed ? frames : 0);
    }
    CHECK_EQ(kmem_page_unmap(tables, start, 6 * MIB), KMEM_OK);
}

TEST(bad_page_ranges_are_refused)
{
    const uintptr_t middle = SCRATCH + 5 * MIB, not_canonical = (uintptr_t)1 << 47;

    require_tables();
    CHECK_EQ(kmem_page_map(tables, SCRATCH + 1, 0, KMEM_PAGE, 0), KMEM_ERR_UNALIGNED);
    CHECK_EQ(kmem_page_map(tables, SCRATCH, 1, KMEM_PAGE, 0), KMEM_ERR_UNALIGNED);
    CHECK_EQ(kmem_page_map(tables, SCRATCH, 0, 0, 0), KMEM_ERR_TOO_SMALL);
    CHECK_EQ(kmem_page_map(tables, not_canonical, 0, KMEM_PAGE, 0), KMEM_ERR_BAD_ADDRESS);
    CHECK_EQ(kmem_page_map(tables, SCRATCH, (uint64_t)1 << 52, KMEM_PAGE, 0), KMEM_ERR_BAD_ADDRESS);
    CHECK_EQ(kmem_page_translate(tables, not_canonical, nullptr, nullptr), KMEM_ERR_BAD_ADDRESS);

    CHECK_EQ(kmem_page_map(tables, middle, 0, KMEM_PAGE, KMEM_READ), KMEM_OK);
    CHECK_EQ(kmem_page_map(tables, SCRATCH, 0, 8 * MIB, KMEM_LARGE), KMEM_ERR_OVERLAP);
    CHECK(is_unmapped(SCRATCH) && is_unmapped(middle - 1) && translates(middle, 0, KMEM_READ));
    CHECK_EQ(kmem_page_unmap(tables, SCRATCH, 8 * MIB), KMEM_OK);
}

TEST(new_tables_stay_below_their_limit)
{
    struct kmem_tables low;
    uint64_t table;

    require_tables();
    CHECK_EQ(kmem_tables_create(&low, 16 * MIB), KMEM_OK);
    CHECK_EQ(kmem_page_map(&low, 0, 0, KMEM_PAGE, KMEM_READ), KMEM_OK);
    table = low.root;
    for (int level = 0; level < 4; level++) {
        CHECK_LE(table + KMEM_PAGE, 16 * MIB);
        table = *(uint64_t *)platform_physical(table) & 0x000ffffffffff000;
    }
    CHECK_EQ(kmem_page_unmap(&low, 0, KMEM_PAGE), KMEM_OK);
    kmem_frame_free(low.root);
}

TEST(a_mapping_that_fails_with_no_flush_keeps_no_table)
{
    tables = platform_tables();
    REQUIRE(tables, "kmem's own page tables");
    leave_only(3 * KMEM_PAGE);
    CHECK_EQ(kmem_page_map(tables, SCRATCH, 0, 4 * MIB, KMEM_USER), KMEM_ERR_NO_MEMORY);
    CHECK(kmem_frame_stats().free == 3 && !*top_entry(tables, SCRATCH));
}

TEST(page_calls_refuse_flags_that_they_cannot_honour)
{
    static const unsigned refused[] = {KMEM_ZERO,         KMEM_NO_GROW,
                                       KMEM_GUARD,        KMEM_LAZY,
                                       KMEM_COUNTED,      KMEM_UNCACHED | KMEM_WRITE_COMBINING,
                                       KMEM_SPARE_2 << 1, 1U << 31};

    require_tables();
    CHECK_EQ(kmem_page_map(tables, SCRATCH, 0, KMEM_PAGE, KMEM_SPARE_1), KMEM_OK);
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        CHECK_EQ(kmem_page_map(tables, SCRATCH + MIB, 0, KMEM_PAGE, refused[i]),
                 KMEM_ERR_UNSUPPORTED);
        CHECK_EQ(kmem_page_protect(tables, SCRATCH, KMEM_PAGE, refused[i] | KMEM_WRITE),
                 KMEM_ERR_UNSUPPORTED);
    }
    CHECK_EQ(kmem_page_protect(tables, SCRATCH, KMEM_PAGE, KMEM_LARGE), KMEM_ERR_UNSUPPORTED);
    CHECK(translates(SCRATCH, 0, KMEM_SPARE_1) && is_unmapped(SCRATCH + MIB));
    CHECK_EQ(kmem_page_unmap(tables, SCRATCH, KMEM_PAGE), KMEM_OK);
}

TEST(page_calls_keep_out_of_the_window)
{
    char *block;
    uintptr_t page;

    require_tables();
    block = MUST(kmalloc(3 * KMEM_PAGE));
    page = ((uintptr_t)block + KMEM_PAGE) & ~(KMEM_PAGE - 1);
    CHECK_EQ(kmem_page_map(tables, page + 16 * GIB, 0, KMEM_PAGE, 0), KMEM_ERR_OVERLAP);
    CHECK_EQ(kmem_page_unmap(tables, page, KMEM_PAGE), KMEM_ERR_OVERLAP);
    CHECK_EQ(kmem_page_protect(tables, page, KMEM_PAGE, KMEM_UNCACHED), KMEM_ERR_UNSUPPORTED);
    CHECK(translates(page, kmem_virt_to_phys((void *)page), KMEM_WRITE));
    kfree(block);
}

TEST(page_rights_are_those_of_every_level)
{
    const uint64_t writable = 2, no_execute = (uint64_t)1 << 63;
    const unsigned all = KMEM_WRITE | KMEM_EXEC | KMEM_USER;

    require_tables();
    CHECK_EQ(kmem_page_map(tables, SCRATCH, 0, 2 * KMEM_PAGE, KMEM_READ), KMEM_OK);
    CHECK_EQ(kmem_page_protect(tables, SCRATCH, KMEM_PAGE, all), KMEM_OK);
    CHECK(translates(SCRATCH, 0, all) && translates(SCRATCH + KMEM_PAGE, KMEM_PAGE, KMEM_READ));
    CHECK(*top_entry(tables, SCRATCH) & 4);
    *top_entry(tables, SCRATCH) ^= writable | no_execute;
    CHECK(translates(SCRATCH, 0, KMEM_USER));
    CHECK_EQ(kmem_page_protect(tables, SCRATCH, KMEM_PAGE, all), KMEM_OK);
    CHECK(translates(SCRATCH, 0, all));
    CHECK_EQ(kmem_page_unmap(tables, SCRATCH, 2 * KMEM_PAGE), KMEM_OK);
}

TEST(a_page_table_of_the_hosts_goes_on_denying_what_it_denied)
{
    const uint64_t user = 4, made_by_kmem = 1 << 9;

    require_tables();
    CHECK_EQ(kmem_page_map(tables, SCRATCH, 0, KMEM_PAGE, KMEM_USER), KMEM_OK);
    *top_entry(tables, SCRATCH) ^= user | made_by_kmem;
    CHECK_EQ(kmem_page_map(tables, SCRATCH + GIB, 0, KMEM_PAGE, KMEM_USER), KMEM_ERR_UNSUPPORTED);
    CHECK_EQ(kmem_page_protect(tables, SCRATCH, KMEM_PAGE, KMEM_USER), KMEM_ERR_UNSUPPORTED);
    CHECK(translates(SCRATCH, 0, KMEM_READ) && is_unmapped(SCRATCH + GIB));
    *top_entry(tables, SCRATCH) ^= user | made_by_kmem;
    CHECK_EQ(kmem_page_unmap(tables, SCRATCH, KMEM_PAGE), KMEM_OK);
}

static int note_page(const struct kmem_page *page, void *last)
{
    *(uintptr_t *)last = page->virt + (page->size - 1);
    return 0;
}

TEST(the_top_pages_work_and_their_shared_table_stays)
{
    struct kmem_tables own;
    uint64_t table;

    require_tables();
    CHECK_EQ(kmem_tables_create(&own, KMEM_NO_LIMIT), KMEM_OK);
    tables = &own;
    for (size_t len = KMEM_PAGE; len <= 2 * GIB; len *= 8) {
        unsigned large = len < KMEM_LARGE_PAGE ? 0 : KMEM_LARGE;
        uintptr_t last = 0;

        CHECK_EQ(kmem_page_map(&own, -len, 0, len + KMEM_PAGE, 0), KMEM_ERR_BAD_ADDRESS);
        CHECK_EQ(kmem_page_map(&own, -len, 0, len, KMEM_LARGE), KMEM_OK);
        CHECK_EQ(kmem_page_protect(&own, -len, len, KMEM_WRITE), KMEM_OK);
        CHECK(translates(~(uintptr_t)0, len - 1, KMEM_WRITE | large) && is_unmapped(0));
        CHECK(!kmem_page_visit(&own, -len, len, note_page, &last) && last == ~(uintptr_t)0);
        CHECK(!kmem_page_unmap(&own, -len, len) && is_unmapped(~(uintptr_t)0));
    }
    table = *top_entry(&own, -KMEM_PAGE) & 0x000ffffffffff000;
    CHECK((*top_entry(&own, -KMEM_PAGE) & 1) && kmem_frame_holders(table) == 1);
    kmem_frame_free(table);
    kmem_frame_free(own.root);
}

TEST(write_combining_pages_keep_their_type)
{
    const unsigned combining = KMEM_WRITE_COMBINING;
    const size_t len = KMEM_LARGE_PAGE + KMEM_PAGE;

    require_tables();
    CHECK_EQ(kmem_enable_write_combining(), KMEM_OK);
    CHECK_EQ(kmem_page_map(tables, SCRATCH, 3 * GIB, len, combining | KMEM_LARGE | KMEM_WRITE),
             KMEM_OK);
    CHECK_EQ(kmem_page_protect(tables, SCRATCH, len, KMEM_READ), KMEM_OK);
    CHECK(translates(SCRATCH, 3 * GIB, combining | KMEM_LARGE));
    CHECK(translates(SCRATCH + 2 * MIB, 3 * GIB + 2 * MIB, combining));
    CHECK_EQ(kmem_page_protect(tables, SCRATCH, len, KMEM_UNCACHED), KMEM_OK);
    CHECK(translates(SCRATCH, 3 * GIB, KMEM_UNCACHED | KMEM_LARGE));
    CHECK(translates(SCRATCH + 2 * MIB, 3 * GIB + 2 * MIB, KMEM_UNCACHED));
    CHECK_EQ(kmem_page_unmap(tables, SCRATCH, len), KMEM_OK);
}

TEST(pages_and_frames_give_each_others_addresses)
{
    uint64_t *block, phys;

    REQUIRE(platform_tables(), "kmem's own page tables");
    block = MUST(kmalloc(8));
    *block = 0x1122334455667788;
    phys = kmem_virt_to_phys(block);
    CHECK(phys != KMEM_NO_FRAME && kmem_phys_to_virt(phys) == platform_physical(phys));
    CHECK_EQ(*(volatile uint64_t *)kmem_phys_to_virt(phys), 0x1122334455667788);
    CHECK_EQ(kmem_virt_to_phys(platform_physical(phys)), phys);
    CHECK_EQ(kmem_virt_to_phys((void *)SCRATCH), KMEM_NO_FRAME);
    CHECK_EQ(kmem_virt_to_phys((void *)KMEM_LOWER_HALF), KMEM_NO_FRAME);
    CHECK(!kmem_phys_to_virt(kmem_frame_stats().end + 64 * GIB) &&
          !kmem_phys_to_virt(KMEM_NO_FRAME));
    CHECK_EQ(kmem_kernel_tables()->root, platform_tables()->root);
    kfree(block);
}
