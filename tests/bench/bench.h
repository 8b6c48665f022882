/* Measurements that run both in the kernel and on the host. */
#ifndef BENCH_BENCH_H
#define BENCH_BENCH_H

#include "trace.h"
#include <kmem.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

/* ---- From the platform ---- */

/* Instructions in the kernel, and nanoseconds on the host. */
uint64_t bench_clock(void);
/* Zeroed memory from outside any heap. It is never freed. */
void *bench_memory(size_t size);
__attribute__((format(printf, 1, 2))) void bench_print(const char *format, ...);

/* Ends a line that began with a label: a tab, then the quotient. */
static inline void bench_result(uint64_t total, uint64_t count)
{
    uint64_t hundredths = (total * 100 + count / 2) / count;

    bench_print("\t%lu.%02lu\n", hundredths / 100, hundredths % 100);
}

static inline uint64_t bench_random(uint64_t *state, uint64_t bound)
{
    *state = *state * 0x5851f42d4c957f2d + 0x14057b7ef767814f;
    return (*state >> 32) * bound >> 32;
}

/* ---- Measurements ---- */

struct full_allocator {
    struct allocator basic;
    void *(*zeroed)(size_t size);
    void *(*aligned)(size_t size, size_t align);
    void (*sized_release)(void *p, size_t size);
};

/* The calls that every allocator has, over sizes, orders of freeing, and numbers of live blocks. */
void measure_common_calls(const struct full_allocator *allocator);
/* The calls that only kmem has. */
void measure_own_calls(void);

#endif
