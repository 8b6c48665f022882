/* Each row fills a set of blocks and frees them, and gives the best turn's cost of a call. */
#include "bench.h"

#define MOST_BLOCKS 10000000
#define MOST_BYTES  (256 * MIB)

enum call {
    PLAIN,
    ZEROED,
    ALIGNED_64,
    ALIGNED_4096,
    GROWN,
    SHRUNK,
    SIZED,
    CALLS
};
enum order {
    LIFO,
    FIFO,
    RANDOM,
    ORDERS
};

static const char *const call_names[CALLS] = {"plain",        "zeroed",        "aligned 64",
                                              "aligned 4096", "realloc to 2x", "realloc to 1/2",
                                              "sized free"};
static const char *const order_names[ORDERS] = {"LIFO", "FIFO", "random"};

static const struct full_allocator *subject;
static void **blocks;

static void fill(enum call call, size_t size, size_t count)
{
    size_t first_size = call == GROWN ? (size + 1) / 2 : size;

    for (size_t i = 0; i < count; i++) {
        if (call == ALIGNED_64 || call == ALIGNED_4096)
            blocks[i] = subject->aligned(size, call == ALIGNED_64 ? 64 : 4096);
        else
            blocks[i] =
                call == ZEROED ? subject->zeroed(size) : subject->basic.allocate(first_size);
        *(volatile char *)blocks[i] = 1;
    }
    for (size_t i = 0; (call == GROWN || call == SHRUNK) && i < count; i++)
        blocks[i] = subject->basic.resize(blocks[i], call == GROWN ? size : (size + 1) / 2);
}

static void arrange(enum order order, size_t count, uint64_t *random)
{
    for (size_t i = 0; i < (order == RANDOM ? count : order == LIFO ? count / 2 : 0); i++) {
        size_t other = order == LIFO ? count - 1 - i : i + bench_random(random, count - i);
        void *swapped = blocks[i];

        blocks[i] = blocks[other];
        blocks[other] = swapped;
    }
}

static void measure(enum call call, size_t size, size_t count, enum order order)
{
    uint64_t best = UINT64_MAX, random = 1;

    for (int turn = 0; turn < (count > 100000 ? 2 : 8); turn++) {
        uint64_t start = bench_clock(), cost;

        fill(call, size, count);
        cost = bench_clock() - start;
        arrange(order, count, &random);
        start = bench_clock();
        for (size_t i = 0; call == SIZED && i < count; i++)
            subject->sized_release(blocks[i], size);
        for (size_t i = 0; call != SIZED && i < count; i++)
            subject->basic.release(blocks[i]);
        cost += bench_clock() - start;
        best = cost < best ? cost : best;
    }
    bench_print("%s, %zu x %zu B, %s", call_names[call], count, size, order_names[order]);
    bench_result(best, count * (call == GROWN || call == SHRUNK ? 3 : 2));
}

void measure_common_calls(const struct full_allocator *allocator)
{
    static const size_t sizes[] = {1, 100, 4 * KIB, 64 * KIB, MIB, 256 * MIB};

    subject = allocator;
    blocks = bench_memory(MOST_BLOCKS * sizeof *blocks);
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        size_t count = MOST_BYTES / sizes[i] < 1000 ? MOST_BYTES / sizes[i] : 1000;

        for (enum order order = 0; order < RANDOM && count > 1; order++)
            measure(PLAIN, sizes[i], count, order);
        for (enum call call = 0; call < CALLS; call++)
            measure(call, sizes[i], count, RANDOM);
    }
    for (size_t count = 1000; count <= MOST_BLOCKS; count *= 100)
        for (enum order order = 0; order < ORDERS; order++)
            measure(PLAIN, 40, count, order);
}
