/* `bench=NAME` in the kernel. Under QEMU's -icount shift=0, the clock counts instructions. */
#include "in_kernel.h"
#include "apic.h"
#include "memory.h"
#include "programs.h"
#include "text.h"
#include "watch_port.h"

#define WARM_PASSES 4

uint64_t interrupts_off_since, interrupts_off_longest;

const struct full_allocator kmem_calls = {
    {kmalloc, kfree, krealloc}, kzalloc, kmalloc_aligned, kmem_free_sized};

uint64_t bench_clock(void)
{
    return read_clock();
}

void *bench_memory(size_t size)
{
    uint64_t run = kmem_frames_alloc(size / KMEM_PAGE + 1, 0, KMEM_NO_LIMIT);

    if (run == KMEM_NO_FRAME)
        fail("too little RAM for this benchmark");
    return memset((void *)(DIRECT_MAP + run), 0, size);
}

void bench_print(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    kmem_format(console_write, nullptr, format, args);
    va_end(args);
}

/* Stands in for all three calls, to measure the replay loop. It gives a writable byte. */
void *do_nothing(size_t size);
void do_nothing_freeing(void *p);
void *do_nothing_resizing(void *p, size_t size);
__asm__(".text\n"
        "do_nothing: do_nothing_freeing: do_nothing_resizing:\n"
        "    lea -64(%rsp), %rax\n"
        "    ret\n");

/* Not inlined, so that the same instructions surround kmem and its stand-in. */
__attribute__((noinline)) static uint64_t
clock_replay(const struct trace *trace, const struct allocator *allocator, size_t from, size_t to)
{
    uint64_t start = read_clock();

    if (!trace_replay(trace, allocator, from, to))
        fail("the trace ran out of memory");
    return read_clock() - start;
}

uint64_t replay_cost(const struct trace *trace, size_t from, size_t to)
{
    return clock_replay(trace, &kmem_calls.basic, from, to);
}

/* The call instruction, and the stand-in's two, are not the loop's. */
uint64_t loop_cost(const struct trace *trace, size_t from, size_t to)
{
    static const struct allocator nothing = {do_nothing, do_nothing_freeing, do_nothing_resizing};

    return clock_replay(trace, &nothing, from, to) - 3 * (to - from);
}

struct trace module_trace(void)
{
    const struct kmem_module *module = &boot_info.modules[0];
    struct trace trace;

    if (!boot_info.module_count)
        fail("this benchmark needs a trace as the first module");
    if (!trace_parse(&trace, module->data, module->size,
                     bench_memory(trace_workspace(module->data, module->size))))
        fail("%s:%zu: %s", module->name, trace.error_line, trace.error);
    return trace;
}

static void bench_trace(unsigned warm_passes)
{
    struct trace trace = module_trace();
    size_t count = trace.count_with_cleanup;
    uint64_t loop = loop_cost(&trace, 0, count), warm = 0;

    kmem_trim();
    interrupts_off_longest = 0;
    bench_print("cold");
    bench_result(replay_cost(&trace, 0, count) - loop, count);
    for (unsigned pass = 0; pass < warm_passes; pass++)
        warm += replay_cost(&trace, 0, count) - loop;
    bench_print("warm");
    bench_result(warm, warm_passes * count);
    bench_print("interrupts off\t%lu\n", interrupts_off_longest);
}

static void measure_frame(const char *label)
{
    uint64_t start = read_clock();

    for (int i = 0; i < 1000; i++)
        kmem_frame_free(kmem_frame_alloc());
    start = read_clock() - start;
    bench_print("frame allocated and freed, %s", label);
    bench_result(start, 1000);
}

static void bench_frames(void)
{
    bench_print("from entry to a usable heap\t%u\n", boot_duration);
    measure_frame("empty");
    /* The frames that stay free are spread over all of memory. */
    for (size_t count = kmem_frame_stats().free, piece = 1000; count >= piece; count -= piece) {
        uint64_t run = kmem_frames_alloc(piece, 0, KMEM_NO_LIMIT);

        if (run != KMEM_NO_FRAME)
            kmem_frame_free(run);
    }
    while (kmem_frame_stats().free > kmem_frame_stats().total / 1000)
        (void)!kmem_frame_alloc();
    measure_frame("99.9% full");
}

static void measure_growth(void)
{
    const size_t size = 64 * MIB;
    uint64_t start = read_clock(), cost;
    void *block = kmalloc(size), *obstacle;

    cost = read_clock() - start;
    bench_print("growing the break, for each page");
    bench_result(cost, size / KMEM_PAGE);
    obstacle = kmalloc(2 * MIB);
    start = read_clock();
    block = krealloc(block, size + MIB);
    cost = read_clock() - start;
    bench_print("moving a 64 MiB block to grow it\t%lu\n", cost);
    start = read_clock();
    memcpy(block, (char *)block + MIB, size);
    cost = read_clock() - start;
    bench_print("copying it by words\t%lu\n", cost);
    kfree(block);
    kfree(obstacle);
}

/* Free blocks of every size, between live ones that are then freed at random. */
static void measure_instance(void)
{
    enum {
        BLOCKS = 20000,
        CALLS = 400000
    };
    void **blocks = bench_memory(BLOCKS * sizeof *blocks);
    uint64_t random = 1, worst[2] = {0, 0}, clock;
    struct kmem_heap *instance;

    clock = read_clock();
    clock = read_clock() - clock;
    kmem_heap_create(&instance, bench_memory(32 * MIB), 32 * MIB, KMEM_BINS);
    for (size_t call = 0; call < CALLS; call++) {
        void **block = &blocks[bench_random(&random, BLOCKS)];
        size_t size = bench_random(&random, (size_t)16 << bench_random(&random, 14));
        bool frees = *block;
        uint64_t cost;

        if (frees) {
            cost = read_clock();
            kmem_heap_free(instance, *block);
            cost = read_clock() - cost;
            *block = nullptr;
        } else {
            cost = read_clock();
            *block = kmem_heap_alloc(instance, size);
            cost = read_clock() - cost;
        }
        worst[frees] = cost > worst[frees] ? cost : worst[frees];
    }
    bench_print("fragmented instance, worst allocation\t%lu\n", worst[0] - clock);
    bench_print("fragmented instance, worst free\t%lu\n", worst[1] - clock);
}

bool bench_run(const char *name)
{
    timer_set_period(0);
    if (same_word(name, "sampled") || same_word(name, "guarded"))
        kmem_guard_blocks(same_word(name, "guarded") ? 1 : 10000);
    if ((bench_frees && bench_frees(name)) || (bench_many_cpus && bench_many_cpus(name)))
        return true;
    if (same_word(name, "trace") || same_word(name, "sampled")) {
        bench_trace(WARM_PASSES);
    } else if (same_word(name, "brief") || same_word(name, "guarded")) {
        bench_trace(1);
    } else if (same_word(name, "frames")) {
        bench_frames();
    } else if (same_word(name, "bounds")) {
        measure_growth();
        measure_instance();
    } else if (same_word(name, "common")) {
        measure_common_calls(&kmem_calls);
    } else if (same_word(name, "own")) {
        measure_own_calls();
    } else {
        fail("bench takes trace, brief, sampled, guarded, frames, bounds, common or own");
    }
    return true;
}
