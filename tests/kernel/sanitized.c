/* Built with -fsanitize=kernel-address, and linked only into the kernels that test it. */
#include "../suite/sites.h"

#define SITE __attribute__((noinline, aligned(SITE_SPAN)))

SITE uint8_t reading_site(const volatile uint8_t *p);
SITE void writing_site(volatile uint64_t *p);

uint8_t reading_site(const volatile uint8_t *p)
{
    return *p;
}

void writing_site(volatile uint64_t *p)
{
    *p = KMEM_POISON * (uint64_t)0x0101010101010101;
}

TEST(sanitizer_sees_a_read_past_either_end)
{
    const struct kmem_report *report;

    for (size_t size = 1; size < MIB; size = size * 9 + 1) {
        uint8_t *p = MUST(allocating_site(size));

        reading_site(p);
        reading_site(p + size - 1);
        reading_site(p + size);
        CHECK_REPORT(report, KMEM_OVERFLOW, p + size, reading_site);
        CHECK(report->block == p && report->size == size &&
              NAMES(report->allocated, allocating_site));
        reading_site(p - 1);
        CHECK_REPORT(report, KMEM_UNDERFLOW, p - 1, reading_site);
        kfree(p);
    }
}

TEST(sanitizer_sees_a_write_that_straddles_the_end)
{
    char *p = MUST(allocating_site(20));
    const struct kmem_report *report;

    writing_site((uint64_t *)(p + 8));
    writing_site((uint64_t *)(p + 16));
    CHECK_REPORT(report, KMEM_OVERFLOW, p + 20, writing_site);
    kfree(p);
}

TEST(sanitizer_sees_a_read_after_free)
{
    uint8_t *p = MUST(allocating_site(100));
    const struct kmem_report *report;

    freeing_site(p);
    reading_site(p + 50);
    CHECK_REPORT(report, KMEM_USE_AFTER_FREE, p + 50, reading_site);
    CHECK(report->block == p && NAMES(report->freed, freeing_site));
}

TEST(sanitizer_follows_a_block_that_is_resized)
{
    uint8_t *p = MUST(kmalloc(100));

    CHECK(kmem_resize(p, 10));
    reading_site(p + 10);
    take_report(KMEM_OVERFLOW);
    p = MUST(krealloc(p, 5000));
    reading_site(p + 4999);
    kfree(p);
}
