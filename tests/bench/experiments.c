#include "experiments.h"

#define GRID_BLOCK 1024
#define NODE_SIZE  40

const char *const row_case_names[ROW_CASES] = {"every second", "all but the last",
                                               "the upper half"};

static void release_chain(const struct subject *subject, void **link)
{
    for (void **next; link; link = next) {
        next = *link;
        subject->release(link);
    }
}

static size_t largest_allocation(const struct subject *subject, size_t too_large)
{
    size_t fits = 0;

    while (too_large - fits > too_large / 256 + 1) {
        size_t size = fits + (too_large - fits) / 2;
        void *p = subject->allocate(size);

        *(p ? &fits : &too_large) = size;
        subject->release(p);
    }
    return fits;
}

/* Each row is a list through its own blocks, so that nothing else counts against the cap. */
struct grid_result grid_experiment(const struct subject *subject, size_t columns)
{
    struct grid_result result = {0, 0};
    void **rows[GRID_ROWS] = {nullptr}, **block;
    size_t made = 0;

    for (; made < GRID_ROWS * columns && (block = subject->allocate(GRID_BLOCK)); made++) {
        *block = rows[made % GRID_ROWS];
        rows[made % GRID_ROWS] = block;
    }
    for (size_t row = 0; row < GRID_ROWS; row++) {
        if (row == GRID_ROWS / 2 && made == GRID_ROWS * columns) {
            result.freed = made / 2 * GRID_BLOCK;
            result.largest = largest_allocation(subject, 2 * result.freed);
        }
        release_chain(subject, rows[row]);
    }
    return result;
}

bool survivors_experiment(const struct subject *subject, size_t count, void *survivors[SURVIVORS])
{
    void **nodes = subject->allocate(count * sizeof *nodes);
    uint64_t random = 1;
    size_t made = 0;

    while (nodes && made < count && (nodes[made] = subject->allocate(NODE_SIZE)))
        made++;
    for (size_t left = made; left; left--) {
        size_t chosen;

        random = random * 0x5851f42d4c957f2d + 0x14057b7ef767814f;
        chosen = (random >> 32) * left >> 32;
        if (made == count && left <= SURVIVORS)
            survivors[left - 1] = nodes[chosen];
        else
            subject->release(nodes[chosen]);
        nodes[chosen] = nodes[left - 1];
    }
    subject->release(nodes);
    return made == count;
}

bool row_experiment(const struct subject *subject, enum row_case which, void *row[ROW_BLOCKS])
{
    bool complete = true;

    for (size_t i = 0; i < ROW_BLOCKS; i++) {
        row[i] = subject->allocate(ROW_BLOCK);
        complete &= row[i] != nullptr;
        for (size_t at = 0; row[i] && at < ROW_BLOCK; at += ROW_BLOCK / 4)
            ((volatile char *)row[i])[at] = 1;
    }
    for (size_t i = 0; i < ROW_BLOCKS; i++) {
        if (which == EVERY_SECOND ? i % 2 == 0
            : which == UPPER_HALF ? i >= ROW_BLOCKS / 2
                                  : i < ROW_BLOCKS - 1) {
            subject->release(row[i]);
            row[i] = nullptr;
        }
    }
    return complete;
}
