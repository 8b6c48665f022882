/* Two threads: private work, and blocks that one allocates and the other frees. */
#include "host.h"
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define OPERATIONS 8000000
#define BATCH      256
#define BATCHES    16

static struct {
    alignas(128) size_t made;
    alignas(128) size_t used;
    alignas(128) void *blocks[BATCHES][BATCH];
} ring;

static void *allocate_one(uint64_t *random)
{
    char *p = malloc(16 + bench_random(random, 500));

    *(volatile char *)p = 1;
    return p;
}

static void *work_privately(void *seed)
{
    uint64_t random = (uintptr_t)seed;
    void *blocks[1024] = {nullptr};

    for (size_t i = 0; i < OPERATIONS / 2; i++) {
        void **block = &blocks[bench_random(&random, 1024)];

        free(*block);
        *block = allocate_one(&random);
    }
    for (size_t i = 0; i < 1024; i++)
        free(blocks[i]);
    return nullptr;
}

static void *produce(void *seed)
{
    uint64_t random = (uintptr_t)seed;

    for (size_t batch = 0; batch < OPERATIONS / 2 / BATCH; batch++) {
        while (batch - __atomic_load_n(&ring.used, __ATOMIC_ACQUIRE) == BATCHES)
            __builtin_ia32_pause();
        for (size_t i = 0; i < BATCH; i++)
            ring.blocks[batch % BATCHES][i] = allocate_one(&random);
        __atomic_store_n(&ring.made, batch + 1, __ATOMIC_RELEASE);
    }
    return nullptr;
}

static void *consume(void *unused)
{
    for (size_t batch = 0; batch < OPERATIONS / 2 / BATCH; batch++) {
        while (__atomic_load_n(&ring.made, __ATOMIC_ACQUIRE) == batch)
            __builtin_ia32_pause();
        for (size_t i = 0; i < BATCH; i++)
            free(ring.blocks[batch % BATCHES][i]);
        __atomic_store_n(&ring.used, batch + 1, __ATOMIC_RELEASE);
    }
    return unused;
}

/* The best of five, in nanoseconds for each of OPERATIONS. `second` may be NULL. */
static double time_threads(void *(*first)(void *), void *(*second)(void *))
{
    uint64_t best = UINT64_MAX;

    for (int turn = 0; turn < 5; turn++) {
        uint64_t start = bench_clock(), time;
        pthread_t threads[2];

        ring.made = ring.used = 0;
        pthread_create(&threads[0], nullptr, first, (void *)1);
        if (second) {
            pthread_create(&threads[1], nullptr, second, (void *)2);
            pthread_join(threads[1], nullptr);
        }
        pthread_join(threads[0], nullptr);
        time = bench_clock() - start;
        best = time < best ? time : best;
    }
    return (double)best / OPERATIONS;
}

void measure_threads(void)
{
    printf("one thread\t%.3f\n", time_threads(work_privately, nullptr));
    printf("two threads\t%.3f\n", time_threads(work_privately, work_privately) / 2);
    printf("cross-thread\t%.3f\n", time_threads(produce, consume));
}
