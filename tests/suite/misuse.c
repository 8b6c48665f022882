/* One test for each kind of misuse. A default build and DEBUG=1 each make their own promise. */
#include "sites.h"

static const size_t sizes[] = {1, 100, 4000, 20000, 3 * MIB};

static void require_default_build(void)
{
    REQUIRE(!debug_build(), "the default build");
}

static void require_debug_build(void)
{
    REQUIRE(debug_build(), "DEBUG=1");
}

static void check_history(const struct kmem_report *report, const void *p, size_t size, bool freed)
{
    if (!debug_build())
        return;
    CHECK(report->block == p && report->size == size);
    CHECK(NAMES(report->allocated, allocating_site));
    CHECK(freed ? NAMES(report->freed, freeing_site) : !report->freed.pc[0]);
}

TEST(double_free_of_any_size)
{
    const struct kmem_report *report;

    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        void *before = MUST(kmalloc(sizes[i] % MIB)), *p = MUST(allocating_site(sizes[i]));
        void *after = MUST(kmalloc(sizes[i] % MIB));

        freeing_site(p);
        for (int others_freed = 0; others_freed < 2; others_freed++) {
            faulty_site(p);
            CHECK_REPORT(report, KMEM_DOUBLE_FREE, p, faulty_site);
            check_history(report, p, sizes[i], true);
            kfree(others_freed ? nullptr : before);
            kfree(others_freed ? nullptr : after);
        }
        kmem_trim();
        faulty_site(p);
        CHECK_REPORT(report, KMEM_DOUBLE_FREE, p, faulty_site);
    }
}

TEST(double_free_by_realloc)
{
    void *p = MUST(allocating_site(50));
    const struct kmem_report *report;

    freeing_site(p);
    CHECK(!faulty_realloc_site(p, 500));
    CHECK_REPORT(report, KMEM_DOUBLE_FREE, p, faulty_realloc_site);
    check_history(report, p, 50, true);
    CHECK(!kmem_resize(p, 20));
    take_report(KMEM_DOUBLE_FREE);
}

TEST(invalid_free_of_what_is_not_a_block)
{
    static alignas(16) char in_data[64];
    alignas(16) char on_stack[64];
    char *p = MUST(allocating_site(400));
    void *wrong[] = {on_stack + 16,
                     in_data + 16,
                     p + 1,
                     p + 8,
                     p + 16,
                     p + 384,
                     (void *)16,
                     (void *)-16,
                     (void *)(1UL << 60),
                     (char *)kmem_sbrk(0) + GIB};
    const struct kmem_report *report;

    pattern_fill(p, 400, 14);
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        faulty_site(wrong[i]);
        CHECK_REPORT(report, KMEM_INVALID_FREE, wrong[i], faulty_site);
        CHECK(report->block == ((uintptr_t)wrong[i] - (uintptr_t)p < 400 ? p : nullptr));
        if (report->block)
            check_history(report, p, 400, false);
    }
    CHECK(pattern_holds(p, 400, 14));
    kfree(p);
}

TEST(invalid_free_behind_a_copied_header)
{
    const struct kmem_report *report;
    uint64_t *p;

    require_default_build();
    p = MUST(kmalloc(400));
    p[3] = *(uint64_t *)opaque(p - 1);
    faulty_site(p + 4);
    CHECK_REPORT(report, KMEM_INVALID_FREE, p + 4, faulty_site);
    kfree(p);
}

/* Two live blocks, the second just after the first. */
static void take_pair(char **first, char **second, size_t size)
{
    void *others = nullptr;

    for (*first = MUST(allocating_site(size));; *first = *second) {
        *second = MUST(allocating_site(size));
        if (*second == *first + ksize(*first) + 8)
            break;
        *(void **)*first = others;
        others = *first;
    }
    chain_free(&others);
}

TEST(overflow_that_reaches_a_tag)
{
    const struct kmem_report *report;
    char *first, *second;

    require_default_build();
    for (size_t size = 100; size < MIB; size *= 200) {
        take_pair(&first, &second, size);
        flip(second - 8);
        faulty_site(second);
        CHECK_REPORT(report, KMEM_OVERFLOW, second - 8, faulty_site);
        CHECK(report->block == first);
        flip(second - 8);
        kfree(first);
        kfree(second);
    }
}

TEST(overflow_by_one_byte)
{
    const struct kmem_report *report;

    require_debug_build();
    for (size_t size = 0; size < 40; size++) {
        char *p = MUST(allocating_site(size));

        flip(p + size);
        faulty_site(p);
        CHECK_REPORT(report, KMEM_OVERFLOW, p + size, faulty_site);
        check_history(report, p, size, false);
        CHECK_EQ(kmem_check(), KMEM_ERR_DAMAGED);
        take_report(KMEM_OVERFLOW);
        flip(p + size);
        kfree(p);
    }
}

TEST(underflow_by_one_byte)
{
    const struct kmem_report *report;

    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        char *p = MUST(allocating_site(sizes[i]));

        for (int back = 1; back <= 4; back++) {
            flip(p - back);
            faulty_site(p);
            CHECK_REPORT(report, KMEM_UNDERFLOW, p - (debug_build() ? back : 8), faulty_site);
            CHECK(report->block == p);
            check_history(report, p, sizes[i], false);
            flip(p - back);
        }
        kfree(p);
        kmem_trim();
    }
}

TEST(underflow_into_the_record)
{
    char *p;

    require_debug_build();
    p = MUST(kmalloc(10));
    for (int back = 17; back < 224; back++)
        flip(p - back);
    faulty_site(p);
    CHECK_EQ(take_report(KMEM_UNDERFLOW)->address, p);
    for (int back = 17; back < 224; back++)
        flip(p - back);
    kfree(p);
}

SCARRING_TEST(use_after_free_of_a_cached_link)
{
    const struct kmem_report *report;
    char *p, *next;

    require_default_build();
    p = MUST(kmalloc(3000));
    freeing_site(p);
    flip(p + 2);
    next = allocating_site(3000);
    CHECK_REPORT(report, KMEM_USE_AFTER_FREE, p, allocating_site);
    CHECK(report->block == p && next && next != p);
    kfree(next);
}

SCARRING_TEST(use_after_free_of_a_bin_link)
{
    const struct kmem_report *report;
    char *first, *second;

    require_default_build();
    take_pair(&first, &second, 40000);
    freeing_site(first);
    for (size_t at = 0; at < 40000; at++)
        flip(first + at);
    faulty_site(second);
    report = take_report(KMEM_USE_AFTER_FREE);
    CHECK(NAMES(report->here, faulty_site) && report->address - (uintptr_t)first < 40008);
    /* The call that was refused changed nothing, and works once the damage is fenced off. */
    kfree(second);
}

SCARRING_TEST(overflow_into_a_free_block)
{
    const struct kmem_report *report;
    char *first, *second, *pin;

    require_default_build();
    take_pair(&first, &second, 40000);
    pin = MUST(kmalloc(40000));
    kfree(opaque(second));
    flip(second - 7);
    faulty_site(first);
    CHECK_REPORT(report, KMEM_OVERFLOW, second - 8, faulty_site);
    CHECK(report->block == first);
    kfree(first);
    kfree(pin);
}

SCARRING_TEST(use_after_free_of_any_byte)
{
    const struct kmem_report *report;
    struct kmem_block block;
    char *p;

    require_debug_build();
    p = MUST(allocating_site(300));
    freeing_site(p);
    flip(p + 217);
    /* The quarantine is bounded, so traffic alone pushes the block out. */
    for (size_t i = 0; i < 5 * MIB / (16 * KIB); i++)
        faulty_site(MUST(kmalloc(16 * KIB)));
    CHECK_REPORT(report, KMEM_USE_AFTER_FREE, p + 217, faulty_site);
    check_history(report, p, 300, true);
    CHECK(kmem_find(p, &block) && block.state == KMEM_DAMAGED);
}

TEST(use_after_free_read_hits_a_guard_page)
{
    const struct kmem_report *report;
    char *p;

    REQUIRE(kmem_guard_blocks(1) == KMEM_OK, "DEBUG=1");
    p = MUST(allocating_site(300));
    CHECK(!platform_faults(p + 7, READS));
    faulty_site(p + 16);
    check_history(take_report(KMEM_INVALID_FREE), p, 300, false);
    freeing_site(p);
    CHECK(platform_faults(p + 7, READS));
    report = take_report(KMEM_USE_AFTER_FREE);
    CHECK_EQ(report->address, p + 7);
    check_history(report, p, 300, true);
}

TEST(overflow_read_hits_a_guard_page)
{
    const struct kmem_report *report;
    char *p;

    REQUIRE(kmem_guard_blocks(1) == KMEM_OK, "DEBUG=1");
    p = MUST(allocating_site(4800));
    CHECK(!platform_faults(p + 4799, READS) && platform_faults(p + 4800, READS));
    report = take_report(KMEM_OVERFLOW);
    CHECK_EQ(report->address, p + 4800);
    check_history(report, p, 4800, false);
    kfree(p);
}

TEST(guard_pages_can_be_sampled)
{
    size_t before = kmem_stats().mapped;
    void *chain = nullptr;

    REQUIRE(kmem_guard_blocks(100) == KMEM_OK, "DEBUG=1");
    chain_grow(&chain, 50, 1000);
    CHECK_EQ(kmem_stats().mapped - before, 10 * KMEM_PAGE);
    chain_free(&chain);
}

TEST(a_fault_in_the_window_is_explained)
{
    char *p, *pin;

    REQUIRE(platform_tables() && gives_back(), "holes that fault");
    REQUIRE(shares_the_break(), "a port that unmaps, and 32 MiB");
    p = MUST(allocating_site(MIB));
    pin = MUST(kmalloc(MIB));
    CHECK(platform_faults(pin, EXECUTES));
    CHECK(take_report(KMEM_BAD_ACCESS)->block == pin);
    freeing_site(p);
    kmem_trim();
    CHECK(platform_faults(p + MIB / 2, READS));
    check_history(take_report(KMEM_USE_AFTER_FREE), p, MIB, true);
    CHECK(platform_faults((char *)kmem_sbrk(0) + 16 * GIB, WRITES));
    take_report(KMEM_BAD_ACCESS);
    CHECK(platform_faults(kmem_sbrk(0), WRITES));
    take_report(KMEM_OVERFLOW);
    kfree(pin);
}

TEST(uninitialised_memory_holds_a_pattern)
{
    require_debug_build();
    for (size_t size = 8; size < MIB; size *= 7) {
        uint64_t *p = MUST(kmalloc(size));

        CHECK(all_bytes_are(p, size, KMEM_POISON) && *p >> 47 != 0 && *p >> 47 != 0x1ffff);
        set_bytes(p, size, 0);
        p = MUST(krealloc(p, 2 * size));
        CHECK(all_bytes_are((char *)p + size, size, KMEM_POISON));
        kfree(p);
    }
}

TEST(wrong_size_in_a_sized_free)
{
    const size_t slack = debug_build() ? 1 : 48;
    const struct kmem_report *report;
    void *p = MUST(allocating_site(200));

    for (size_t size = 200 - slack; size <= 200 + slack; size += 2 * slack) {
        faulty_sized_site(p, size);
        CHECK_REPORT(report, KMEM_WRONG_SIZE, p, faulty_sized_site);
        check_history(report, p, 200, false);
    }
    faulty_sized_site(p, 200);
}

TEST(a_report_begins_with_its_kind)
{
    void *p = MUST(allocating_site(64));
    const char *text;

    freeing_site(p);
    faulty_site(p);
    kmem_print_report(take_report(KMEM_DOUBLE_FREE), capture_write, nullptr);
    text = capture_take();
    CHECK(text_begins(text, "double free at 0x") && text_contains(text, "found at\n    #0 0x"));
    CHECK(text_contains(text, debug_build() ? " of 64 bytes" : " of 72 bytes"));
    CHECK_EQ(text_contains(text, "freed at"), debug_build());
}
