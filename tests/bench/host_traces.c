/* Time on a trace, its timeline, and the placement policies. */
#include "host.h"
#include <err.h>
#include <stdio.h>

#define WARM_TIME   50000000 /* nanoseconds */
#define MOST_PASSES 200

static void replay(const struct trace *trace, const struct allocator *allocator, size_t from,
                   size_t to)
{
    if (!trace_replay(trace, allocator, from, to))
        errx(1, "the trace ran out of memory");
}

static uint64_t time_pass(const struct trace *trace, const struct allocator *allocator)
{
    uint64_t start = bench_clock();

    replay(trace, allocator, 0, trace->count_with_cleanup);
    return bench_clock() - start;
}

void measure_time(const struct trace *trace, const struct allocator *allocator)
{
    uint64_t cold = time_pass(trace, allocator), best = cold, spent = cold;

    for (int pass = 0; pass < MOST_PASSES && spent < (pass < 3 ? 30 : 1) * (uint64_t)WARM_TIME;
         pass++) {
        uint64_t time = time_pass(trace, allocator);

        best = !pass || time < best ? time : best;
        spent += time;
    }
    printf("cold\t%.3f\nwarm\t%.3f\n", (double)cold / (double)trace->count_with_cleanup,
           (double)best / (double)trace->count_with_cleanup);
}

size_t replay_one(const struct trace *trace, const struct allocator *allocator, size_t index)
{
    struct operation operation = trace->operations[index];
    size_t old_size = trace->sizes[operation.slot];

    replay(trace, allocator, index, index + 1);
    trace->sizes[operation.slot] = operation.size;
    return operation.size - old_size;
}

void measure_timeline(const struct trace *trace)
{
    static const struct allocator kmem = {kmalloc, kfree, krealloc};
    size_t live = 0;

    for (size_t i = 0; i < trace->count; i++) {
        live += replay_one(trace, &kmem, i);
        if (i % (trace->count / 2000 + 1) == 0)
            printf("%zu\t%zu\t%zu\n", i, live, kmem_stats().backed);
    }
}

static struct kmem_heap *instance;

static void *instance_allocate(size_t size)
{
    return kmem_heap_alloc(instance, size);
}

static void instance_release(void *p)
{
    kmem_heap_free(instance, p);
}

static void *instance_resize(void *p, size_t size)
{
    return kmem_heap_realloc(instance, p, size);
}

static const struct allocator on_instance = {instance_allocate, instance_release, instance_resize};

static bool fits(const struct trace *trace, void *memory, size_t size, unsigned policy)
{
    return kmem_heap_create(&instance, memory, size, policy) == KMEM_OK &&
           trace_replay(trace, &on_instance, 0, trace->count);
}

/*
 * Next fit and deferred merging spread over all the memory that they are given, so each policy gets
 * the least in which it finishes the trace, found to within 2%.
 */
void measure_policy(const struct trace *trace, unsigned policy)
{
    size_t size = trace->peak_live + 8 * KIB, too_small = trace->peak_live, live = 0, in_use = 0;
    void *memory = bench_memory((size_t)63 << 30);
    uint64_t start;

    for (; !fits(trace, memory, size, policy); size += size / 4)
        too_small = size;
    while (size - too_small > size / 50) {
        size_t middle = too_small + (size - too_small) / 2;

        *(fits(trace, memory, middle, policy) ? &size : &too_small) = middle;
    }
    start = bench_clock();
    fits(trace, memory, size, policy);
    printf("warm\t%.3f\n", (double)(bench_clock() - start) / (double)trace->count);

    kmem_heap_create(&instance, memory, size, policy);
    for (size_t i = 0; live < trace->peak_live; i++)
        live += replay_one(trace, &on_instance, i);
    in_use = kmem_heap_stats(instance).in_use;
    printf("utilisation\t%.4f\ninternal\t%.4f\nexternal\t%.4f\n", (double)live / (double)size,
           (double)(in_use - live) / (double)size, (double)(size - in_use) / (double)size);
}
