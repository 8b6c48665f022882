#include "test.h"

void *must(void *p, const char *file, int line, const char *expression)
{
    if (!p) {
        test_fail(file, line, expression);
        test_leave();
    }
    return p;
}

/* ---- Text ---- */

static char captured[16 * KIB];
static size_t captured_len;

void capture_write(const char *text, size_t len, void *)
{
    while (len-- && captured_len + 1 < sizeof captured)
        captured[captured_len++] = *text++;
}

const char *capture_take(void)
{
    captured[captured_len] = '\0';
    captured_len = 0;
    return captured;
}

bool text_begins(const char *text, const char *start)
{
    while (*start && *start == *text++)
        start++;
    return !*start;
}

bool text_contains(const char *text, const char *part)
{
    while (*text && !text_begins(text, part))
        text++;
    return *text;
}

/* ---- The build, and the machine ---- */

bool debug_build(void)
{
    return kmem_round_size(1) == 1;
}

size_t block_overhead(void)
{
    return debug_build() ? 256 : 16;
}

bool shares_the_break(void)
{
    return gives_back() && platform_free_memory() > 32 * MIB;
}

bool gives_back(void)
{
    const uintptr_t never_mapped = (uintptr_t)1 << 40;

    return !platform_tables() ||
           kmem_page_unmap(platform_tables(), never_mapped, KMEM_PAGE) != KMEM_ERR_CANNOT_FLUSH;
}

static void trim_on(unsigned)
{
    kmem_trim();
}

void trim_everywhere(void)
{
    platform_on_all_cpus(trim_on);
    kmem_trim();
}
