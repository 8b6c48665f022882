/* Allocation traces: parsing, with no library, and replaying. docs/benchmarks.md has the format. */
#ifndef BENCH_TRACE_H
#define BENCH_TRACE_H

#include <stddef.h>
#include <stdint.h>

enum operation_kind {
    ALLOCATE,
    RESIZE,
    RELEASE
};

/* A trace's IDs become slots, which are reused, so there are no more than blocks live at once. */
struct operation {
    uint32_t kind : 2, slot : 30;
    uint32_t size;
};

struct trace {
    struct operation *operations;
    size_t count;
    size_t count_with_cleanup; /* frees of the blocks that the trace leaves live follow it */
    size_t peak_live;
    void **blocks;   /* by slot */
    uint32_t *sizes; /* by slot, for a replay that needs them */
    size_t slots;
    const char *error;
    size_t error_line;
};

/* Bytes of zeroed memory that parsing needs. The trace lives in them afterwards. */
size_t trace_workspace(const char *text, size_t len);
bool trace_parse(struct trace *trace, const char *text, size_t len, void *workspace);

struct allocator {
    void *(*allocate)(size_t size);
    void (*release)(void *p);
    void *(*resize)(void *p, size_t size);
};

/* Runs the operations in [from, to), and writes a byte of each block. False if memory ran out. */
bool trace_replay(const struct trace *trace, const struct allocator *allocator, size_t from,
                  size_t to);

#endif
