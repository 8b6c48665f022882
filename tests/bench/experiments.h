/* Three experiments in fragmentation, for any allocator. The self-tests and `make bench` run them.
 */
#ifndef BENCH_EXPERIMENTS_H
#define BENCH_EXPERIMENTS_H

#include <stddef.h>
#include <stdint.h>

#define GRID_ROWS    480
#define GRID_COLUMNS 400
#define GRID_CAP     ((size_t)192 << 20)
#define NODE_COUNT   1000000
#define ROW_BLOCKS   1000
#define ROW_BLOCK    ((size_t)10 << 10)

struct subject {
    void *(*allocate)(size_t size);
    void (*release)(void *p);
};

struct grid_result {
    size_t freed, largest;
};

/* Fills a grid of 1 KiB blocks by columns, and frees half the rows. Zeros if the grid did not fit.
 */
struct grid_result grid_experiment(const struct subject *subject, size_t columns);

#define SURVIVORS 50

/* Frees all but a few scattered 40-byte nodes, in random order. False if they did not fit. */
bool survivors_experiment(const struct subject *subject, size_t count, void *survivors[SURVIVORS]);

enum row_case {
    EVERY_SECOND,
    ALL_BUT_THE_LAST,
    UPPER_HALF,
    ROW_CASES
};

extern const char *const row_case_names[ROW_CASES];

/* Allocates a row of blocks, and frees and nulls some of them. */
bool row_experiment(const struct subject *subject, enum row_case which, void *row[ROW_BLOCKS]);

#endif
