/* kmem_map: protection, guard pages and lazy pages. */
#include "test.h"

static char *map(size_t size, unsigned flags)
{
    REQUIRE(gives_back(), "a port that unmaps");
    return MUST(kmem_map(size, flags));
}

TEST(mappings_are_zeroed_and_keep_their_protection)
{
    char *pages = map(10000, KMEM_WRITE), *fixed = map(1, KMEM_READ);
    const struct kmem_report *report;

    CHECK((uintptr_t)pages % KMEM_PAGE == 0 && all_bytes_are(pages, 3 * KMEM_PAGE, 0));
    CHECK(all_bytes_are(fixed, KMEM_PAGE, 0) && platform_faults(fixed, WRITES));
    CHECK(take_report(KMEM_BAD_ACCESS)->block == fixed);
    *(volatile uint8_t *)pages = 0xc3; /* ret */
    CHECK(platform_faults(pages, EXECUTES));
    take_report(KMEM_BAD_ACCESS);
    CHECK_EQ(kmem_protect(pages, KMEM_EXEC), KMEM_OK);
    CHECK(!platform_faults(pages, EXECUTES) && platform_faults(pages + 9999, WRITES));
    take_report(KMEM_BAD_ACCESS);

    CHECK_EQ(kmem_unmap(pages + KMEM_PAGE), KMEM_ERR_NOT_MAPPED);
    CHECK(kmem_unmap(pages) == KMEM_OK && kmem_unmap(fixed) == KMEM_OK);
    CHECK_EQ(kmem_unmap(pages), KMEM_ERR_NOT_MAPPED);
    CHECK_EQ(kmem_protect(pages, KMEM_WRITE), KMEM_ERR_NOT_MAPPED);
    CHECK(platform_faults(pages, READS) && !kmem_map(0, KMEM_WRITE));
    /* Which of them depends on whether a large block has ever lain there. */
    CHECK_EQ(take_reports(&report), 1);
    CHECK(report->kind == KMEM_BAD_ACCESS || report->kind == KMEM_USE_AFTER_FREE);
}

TEST(guard_pages_catch_both_ends_of_a_stack)
{
    char *stack = map(4 * KMEM_PAGE, KMEM_WRITE | KMEM_GUARD);
    const struct kmem_report *report;

    CHECK(!platform_faults(stack, WRITES) && !platform_faults(stack + 4 * KMEM_PAGE - 1, WRITES));
    CHECK(platform_faults(stack - 1, WRITES));
    report = take_report(KMEM_UNDERFLOW);
    CHECK(report->block == stack && report->size == 4 * KMEM_PAGE);
    CHECK(platform_faults(stack + 4 * KMEM_PAGE, READS));
    CHECK_EQ(take_report(KMEM_OVERFLOW)->address, stack + 4 * KMEM_PAGE);
    kmem_unmap(stack);
}

TEST(lazy_pages_arrive_at_first_touch)
{
    size_t before = kmem_stats().mapped;
    char *pages = map(GIB, KMEM_WRITE | KMEM_LAZY);

    CHECK_EQ(kmem_stats().mapped, before);
    for (size_t i = 0; i < 10; i++) {
        char *touched = pages + i * i * 3000 * KMEM_PAGE + i;

        CHECK(!platform_faults(touched, i % 2 ? READS : WRITES));
        CHECK(all_bytes_are(touched - i, KMEM_PAGE, 0));
        CHECK_EQ(kmem_stats().mapped, before + (i + 1) * KMEM_PAGE);
    }
    CHECK_EQ(kmem_protect(pages, KMEM_READ), KMEM_OK);
    CHECK(platform_faults(pages, WRITES));
    take_report(KMEM_BAD_ACCESS);
    CHECK_EQ(kmem_unmap(pages), KMEM_OK);
    CHECK_EQ(kmem_stats().mapped, before);
}

TEST(a_lazy_page_with_no_frame_is_reported)
{
    char *pages = map(MIB, KMEM_WRITE | KMEM_LAZY);

    leave_only(0);
    CHECK(platform_faults(pages + 5, WRITES));
    CHECK_EQ(take_report(KMEM_OUT_OF_MEMORY)->address, pages + 5);
    restore_memory();
    CHECK(!platform_faults(pages + 5, WRITES));
    kmem_unmap(pages);
}

TEST(mappings_reuse_their_addresses)
{
    char *mappings[16] = {nullptr}, *lowest = map(1, KMEM_READ), *first = lowest;
    uint64_t random = random_start(0);

    kmem_unmap(first);
    for (int turn = 0; turn < 300; turn++) {
        char **slot = &mappings[random_below(&random, COUNT_OF(mappings))];

        if (*slot)
            CHECK_EQ(kmem_unmap(*slot), KMEM_OK);
        *slot = map(1 + random_size(&random, 64 * KIB), KMEM_WRITE | KMEM_GUARD | KMEM_LAZY);
        lowest = *slot < lowest ? *slot : lowest;
    }
    CHECK_LE(first - lowest, 2 * MIB);
    for (size_t i = 0; i < COUNT_OF(mappings); i++)
        kmem_unmap(mappings[i]);
}

/* Nothing touches it, so no device need be there. */
#define REGISTERS ((uint64_t)0xfd000000)

static unsigned flags_at(const void *address)
{
    unsigned flags = 0;

    CHECK_EQ(kmem_page_translate(nullptr, (uintptr_t)address, nullptr, &flags), KMEM_OK);
    return flags;
}

TEST(a_device_is_mapped_uncached_and_stays_so)
{
    size_t mapped = kmem_stats().mapped;
    char *registers;

    REQUIRE(platform_tables() && gives_back(), "kmem's own page tables, and a port that unmaps");
    registers = MUST(kmem_map_device(REGISTERS + 4000, 100, KMEM_WRITE));
    CHECK_EQ(kmem_virt_to_phys(registers), REGISTERS + 4000);
    CHECK_EQ(kmem_virt_to_phys(registers + 99), REGISTERS + 4099);
    CHECK_EQ(flags_at(registers + 99), KMEM_WRITE | KMEM_UNCACHED);
    CHECK_EQ(kmem_protect(registers, KMEM_READ), KMEM_OK);
    CHECK_EQ(flags_at(registers), KMEM_UNCACHED);
    CHECK_EQ(kmem_protect(registers, KMEM_WRITE_COMBINING), KMEM_ERR_UNSUPPORTED);
    CHECK_EQ(kmem_unmap(registers - 4000), KMEM_ERR_NOT_MAPPED);
    CHECK(kmem_unmap(registers) == KMEM_OK && kmem_virt_to_phys(registers) == KMEM_NO_FRAME);

    CHECK_EQ(kmem_enable_write_combining(), KMEM_OK);
    registers = MUST(kmem_map_device(REGISTERS, 8 * MIB, KMEM_WRITE_COMBINING));
    CHECK_EQ(kmem_protect(registers, KMEM_WRITE), KMEM_OK);
    CHECK_EQ(flags_at(registers + 8 * MIB - 1), KMEM_WRITE | KMEM_WRITE_COMBINING);
    CHECK(kmem_unmap(registers) == KMEM_OK && kmem_stats().mapped == mapped);
}

TEST(a_device_mapping_that_cannot_be_made_is_refused)
{
    for (unsigned flag = 1; flag; flag <<= 1)
        if (flag != KMEM_WRITE && flag != KMEM_UNCACHED && flag != KMEM_WRITE_COMBINING)
            CHECK(!kmem_map_device(REGISTERS, 1, flag));
    CHECK(!kmem_map_device(REGISTERS, 1, KMEM_UNCACHED | KMEM_WRITE_COMBINING));
    CHECK(!kmem_map_device(REGISTERS, 0, 0) && !kmem_map_device(REGISTERS + 1, SIZE_MAX, 0));
    CHECK(!kmem_map_device((uint64_t)1 << 52, 1, 0) && !kmem_map_device(~(uint64_t)0, 2, 0));
    CHECK(platform_tables() || !kmem_map_device(REGISTERS, 1, 0));
}

/* Under a port that cannot flush, each device keeps its record for good. */
SCARRING_TEST(devices_reuse_their_addresses_under_any_port)
{
    char *first[200];

    REQUIRE(platform_tables(), "kmem's own frames");
    for (size_t turn = 0; turn < 3 * COUNT_OF(first); turn++) {
        size_t device = turn % COUNT_OF(first);
        char *registers = MUST(kmem_map_device(REGISTERS + device * KMEM_PAGE, 64, KMEM_WRITE));

        first[device] = turn == device ? registers : first[device];
        CHECK_EQ(registers, first[device]);
        CHECK_EQ(kmem_virt_to_phys(registers), REGISTERS + device * KMEM_PAGE);
        CHECK_EQ(kmem_unmap(registers), KMEM_OK);
    }
}
