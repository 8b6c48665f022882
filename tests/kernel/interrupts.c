/* The heap, used from handlers that interrupt it. */
#include "../suite/model.h"
#include "apic.h"
#include "cpu.h"
#include "x86.h"

static struct model handler_models[MAX_CPUS];
static size_t handler_calls;

static void prepare_handlers(size_t max_size, bool may_run_out)
{
    for (unsigned cpu = 0; cpu < cpu_count; cpu++)
        handler_models[cpu] = (struct model){
            nullptr, max_size, may_run_out, random_start(100 + cpu), 0, {{nullptr, 0, 0}}};
    handler_calls = 0;
}

static void allocate_in_handler(struct trap_frame *frame)
{
    if (!(frame->rflags & RFLAGS_INTERRUPTS))
        return;
    model_step(&handler_models[this_cpu()->number]);
    EXPECT(!interrupts_are_on());
    __atomic_add_fetch(&handler_calls, 1, __ATOMIC_RELAXED);
}

static void set_single_step(bool on)
{
    __asm__ volatile("pushfq; andq %0, (%%rsp); orq %1, (%%rsp); popfq"
                     :
                     : "i"(~RFLAGS_TRAP), "r"((uint64_t)on * RFLAGS_TRAP)
                     : "memory", "cc");
}

static void *stop_stepping(void *result)
{
    set_single_step(false);
    return result;
}

#define STEPPED(call) stop_stepping((set_single_step(true), (call)))

static void *stepped_realloc(void *p, size_t old_size, size_t size)
{
    void *moved;

    pattern_fill(p, old_size, size);
    moved = STEPPED(krealloc(opaque(p), size));
    CHECK(pattern_survives(moved ? moved : p, old_size, size, size));
    return moved;
}

/* Hits, refills, spills, the bins, merging, growth, each way to resize, unmapping and failure. */
static void step_through_every_path(void)
{
    void *blocks[24], *large, *obstacle;

    for (size_t size = 40; size < 50000; size *= 30) {
        size_t count = size < 5000 ? COUNT_OF(blocks) : 3;

        for (size_t i = 0; i < count; i++)
            blocks[i] = MUST(STEPPED(kmalloc(size)));
        blocks[1] = MUST(stepped_realloc(blocks[1], size, size / 2));
        blocks[1] = MUST(stepped_realloc(blocks[1], size / 2, size));
        STEPPED(krealloc(blocks[0], 0));
        blocks[1] = MUST(stepped_realloc(blocks[1], size, size + size / 2));
        for (size_t i = 1; i < count; i++)
            STEPPED((kfree(blocks[i]), nullptr));
    }
    if (gives_back() && !debug_build()) {
        large = MUST(STEPPED(kmalloc(MIB)));
        obstacle = MUST(kmalloc(MIB / 2));
        large = MUST(stepped_realloc(large, MIB, MIB + 64 * KIB));
        STEPPED((kfree(large), nullptr));
        kfree(obstacle);
        leave_only(MIB);
        CHECK(!STEPPED(kmalloc(2 * MIB)));
    }
}

TEST(a_handler_allocates_after_every_instruction)
{
    REQUIRE(platform_free_memory() > 3 * MIB, "3 MiB");
    kmem_set_idle_limit(256 * KIB);
    prepare_handlers(10 * KIB, false);
    trap_set_handler(VECTOR_DEBUG, allocate_in_handler);
    step_through_every_path();
    trap_set_handler(VECTOR_DEBUG, nullptr);
    model_finish(&handler_models[0]);
    CHECK_LE(2000, handler_calls);
}

static void work_under_the_timer(unsigned cpu)
{
    struct model model = {nullptr, 64 * KIB, true, random_start(cpu), 0, {{nullptr, 0, 0}}};

    timer_set_period(100 * cpu_count);
    while (__atomic_load_n(&handler_calls, __ATOMIC_RELAXED) < 1000) {
        model_step(&model);
        EXPECT(interrupts_are_on());
    }
    timer_set_period(0);
    model_finish(&model);
}

TEST(timer_handlers_allocate_under_load)
{
    prepare_handlers(64 * KIB, true);
    trap_set_handler(VECTOR_TIMER, allocate_in_handler);
    smp_run(work_under_the_timer);
    trap_set_handler(VECTOR_TIMER, nullptr);
    for (unsigned cpu = 0; cpu < cpu_count; cpu++)
        model_finish(&handler_models[cpu]);
    CHECK_LE(1000, handler_calls);
}

TEST(calls_leave_interrupts_off_if_they_were)
{
    struct model model = {nullptr, 200 * KIB, true, random_start(0), 0, {{nullptr, 0, 0}}};

    interrupts_set(false);
    for (int step = 0; step < 3000; step++) {
        model_step(&model);
        CHECK(!interrupts_are_on());
    }
    model_finish(&model);
    kmem_trim();
    CHECK(!interrupts_set(true));
}
