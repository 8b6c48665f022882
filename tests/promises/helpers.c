#include "promise.h"

enum kmem_misuse last_report;
static size_t reports;

void check_le(size_t a, size_t b, const char *file, int line, const char *text)
{
    if (a > b)
        fail("%s:%d: %s, but they are %zu and %zu", file, line, text, a, b);
}

void *must(void *p, const char *file, int line, const char *text)
{
    if (!p)
        fail("%s:%d: %s is NULL, with %zu KiB live and %zu taken", file, line, text,
             kmem_stats().in_use / KIB, memory_used() / KIB);
    return p;
}

size_t random_size(size_t least, size_t most)
{
    size_t low = least << random_below((size_t)(63 - __builtin_clzl(most / least)));

    return low + random_below(low);
}

void shuffle(void **items, size_t count)
{
    while (count > 1) {
        size_t other = random_below(count--);
        void *item = items[other];

        items[other] = items[count];
        items[count] = item;
    }
}

static void count_report(const struct kmem_report *report)
{
    last_report = report->kind;
    reports++;
}

void count_reports(void)
{
    kmem_set_report_handler(count_report);
}

size_t take_reports(void)
{
    size_t count = reports;

    reports = 0;
    return count;
}
