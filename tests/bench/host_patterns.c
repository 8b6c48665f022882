/* Ordinary patterns of use that the traces lack. Each is a round that frees all it allocated. */
#include "host.h"
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ROUNDS      4
#define MOST_BLOCKS 1000000

struct worker {
    void **blocks;
    uint64_t random;
    bool weighing; /* every page is touched and counted, which is too slow to time */
    struct footprint footprint;
} __attribute__((aligned(128)));

static struct worker workers[2];
static uint32_t *shuffled; /* the numbers below MOST_BLOCKS */

static size_t between(struct worker *worker, size_t least, size_t most)
{
    return least + bench_random(&worker->random, most - least + 1);
}

static inline void *used(struct worker *worker, void *block, size_t size)
{
    if (!block)
        errx(1, "the pattern ran out of memory");
    *(volatile char *)block = 1;
    if (worker->weighing)
        footprint_touch(&worker->footprint, block, size);
    return block;
}

static inline void *allocate(struct worker *worker, size_t size)
{
    return used(worker, malloc(size), size);
}

static void free_all(void **blocks, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(blocks[i]);
        blocks[i] = nullptr;
    }
}

/* ---- The patterns. Each returns how many calls it made. ---- */

static size_t replace_buffers(struct worker *worker)
{
    const size_t count = 64, turns = 50000;

    for (size_t turn = 0; turn < turns; turn++) {
        void **block = &worker->blocks[between(worker, 0, count - 1)];

        free(*block);
        *block = allocate(worker, between(worker, 16 * KIB, 144 * KIB));
    }
    free_all(worker->blocks, count);
    return 2 * turns;
}

static size_t replace_aligned(struct worker *worker)
{
    const size_t count = 20000, turns = 200000;

    for (size_t turn = 0; turn < turns; turn++) {
        void **block = &worker->blocks[between(worker, 0, count - 1)];
        size_t size = between(worker, 1, 8 * KIB), align = (size_t)64 << between(worker, 0, 6);

        free(*block);
        used(worker, posix_memalign(block, align, size) ? nullptr : *block, size);
    }
    free_all(worker->blocks, count);
    return 2 * turns;
}

static size_t grow_vectors(struct worker *worker)
{
    const size_t count = 20000, steps = 32, step = 48;

    for (size_t size = step; size <= steps * step; size += step)
        for (size_t i = 0; i < count; i++)
            worker->blocks[i] = used(worker, realloc(worker->blocks[i], size), size);
    free_all(worker->blocks, count);
    return count * (steps + 1);
}

static size_t build_and_scatter(struct worker *worker)
{
    for (size_t i = 0; i < MOST_BLOCKS; i++)
        worker->blocks[i] = allocate(worker, between(worker, 16, 128));
    for (size_t i = 0; i < MOST_BLOCKS; i++)
        free(worker->blocks[shuffled[i]]);
    return (size_t)2 * MOST_BLOCKS;
}

enum {
    TRADER_BLOCKS = 1000,
    TRADER_TURNS = 200000,
    MAILBOXES = 256
};

static void *mailboxes[MAILBOXES];

/* One block in four is swapped for what a mailbox holds, which either thread may have left. */
static void *trade(void *argument)
{
    struct worker *worker = argument;

    for (size_t turn = 0; turn < TRADER_TURNS; turn++) {
        void **block = &worker->blocks[between(worker, 0, TRADER_BLOCKS - 1)];

        if (turn % 4 == 0)
            *block = __atomic_exchange_n(&mailboxes[between(worker, 0, MAILBOXES - 1)], *block,
                                         __ATOMIC_ACQ_REL);
        free(*block);
        *block = allocate(worker, between(worker, 16, 16000));
    }
    free_all(worker->blocks, TRADER_BLOCKS);
    return nullptr;
}

static size_t trade_between_threads(struct worker *worker)
{
    pthread_t other;

    if (pthread_create(&other, nullptr, trade, worker + 1))
        errx(1, "cannot start a thread");
    trade(worker);
    pthread_join(other, nullptr);
    free_all(mailboxes, MAILBOXES);
    return (size_t)4 * TRADER_TURNS;
}

static size_t shrink_to_half(struct worker *worker)
{
    const size_t count = 1000, turns = 50;
    size_t sizes[1000];

    for (size_t turn = 0; turn < turns; turn++) {
        for (size_t i = 0; i < count; i++) {
            sizes[i] = (size_t)128 << between(worker, 0, 6);
            worker->blocks[i] = allocate(worker, sizes[i]);
        }
        for (size_t i = 0; i < count; i++)
            worker->blocks[i] =
                used(worker, realloc(worker->blocks[i], sizes[i] / 2), sizes[i] / 2);
        free_all(worker->blocks, count);
    }
    return 3 * count * turns;
}

/* Each further free leaves the list one fuller, so the turns meet it at every level. */
static size_t hover_at_the_brim(struct worker *worker)
{
    const size_t count = 20000, turns = 16, size = 64;
    void **blocks = worker->blocks;

    for (size_t i = 0; i < count + 2; i++)
        blocks[i] = allocate(worker, size);
    for (size_t i = 0; i < count; i++) {
        free(blocks[2 + i]);
        for (size_t turn = 0; turn < turns; turn++) {
            free(blocks[0]);
            free(blocks[1]);
            blocks[0] = allocate(worker, size);
            blocks[1] = allocate(worker, size);
        }
    }
    free_all(blocks, 2);
    return count * (2 + 4 * turns);
}

static const struct pattern {
    const char *name;
    size_t (*round)(struct worker *worker);
} patterns[] = {
    {"buffers", replace_buffers},       {"aligned", replace_aligned},
    {"vectors", grow_vectors},          {"million", build_and_scatter},
    {"threads", trade_between_threads}, {"shrinking", shrink_to_half},
    {"brim", hover_at_the_brim},
};

/* ---- Measuring them ---- */

static const struct pattern *pattern_named(const char *name)
{
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++)
        if (strcmp(patterns[i].name, name) == 0)
            return &patterns[i];
    errx(2, "no pattern is named %s", name);
}

static void prepare(bool weighing)
{
    uint64_t random = 1;

    shuffled = bench_memory(MOST_BLOCKS * sizeof *shuffled);
    for (uint32_t i = 0; i < MOST_BLOCKS; i++) {
        size_t other = bench_random(&random, i + 1);

        shuffled[i] = shuffled[other];
        shuffled[other] = i;
    }
    for (size_t i = 0; i < 2; i++)
        workers[i] = (struct worker){.blocks = resident_memory(MOST_BLOCKS * sizeof(void *)),
                                     .random = i + 1,
                                     .weighing = weighing};
    workers[0].footprint = workers[1].footprint = footprint_start();
}

void measure_pattern_time(const char *name)
{
    const struct pattern *pattern = pattern_named(name);
    double best = 0;

    prepare(false);
    pattern->round(workers);
    for (int round = 1; round < ROUNDS; round++) {
        uint64_t start = bench_clock();
        size_t calls = pattern->round(workers);
        double time = (double)(bench_clock() - start) / (double)calls;

        best = round == 1 || time < best ? time : best;
    }
    printf("time\t%.3f\n", best);
}

void measure_pattern_footprint(const char *name)
{
    const struct pattern *pattern = pattern_named(name);
    size_t peak;

    prepare(true);
    for (int round = 0; round < ROUNDS; round++)
        pattern->round(workers);
    peak = footprint_peak(&workers[0].footprint);
    if (workers[1].footprint.peak > peak)
        peak = workers[1].footprint.peak;
    printf("footprint\t%.3f\n", (double)peak / (double)MIB);
}
