/* Tasks that the timer stops on one CPU and resumes on another. */
#include "../suite/model.h"
#include "apic.h"
#include "cpu.h"
#include "x86.h"

#define MOVES_WANTED 600

struct task {
    struct trap_frame frame;
    struct model model;
    char *stack;
    unsigned last_cpu;
};

/* There is one task more than there are CPUs. At each tick, a CPU swaps its own for that one. */
static struct task *tasks, *waiting, *running[MAX_CPUS];
static struct trap_frame idle_frames[MAX_CPUS];
static unsigned moves, unfinished;

static void task_main(struct task *task)
{
    while (__atomic_load_n(&moves, __ATOMIC_RELAXED) < MOVES_WANTED)
        model_step(&task->model);
    model_finish(&task->model);
    __atomic_sub_fetch(&unfinished, 1, __ATOMIC_RELEASE);
    for (;;)
        __asm__ volatile("hlt");
}

static void switch_tasks(struct trap_frame *frame)
{
    unsigned cpu = this_cpu()->number;
    struct task *task = running[cpu];

    *(task ? &task->frame : &idle_frames[cpu]) = *frame;
    if (!__atomic_load_n(&unfinished, __ATOMIC_ACQUIRE))
        task = nullptr;
    else
        task = task ? __atomic_exchange_n(&waiting, task, __ATOMIC_ACQ_REL) : &tasks[cpu];
    if (task && task->last_cpu != cpu) {
        task->last_cpu = cpu;
        __atomic_add_fetch(&moves, 1, __ATOMIC_RELAXED);
    }
    running[cpu] = task;
    *frame = task ? task->frame : idle_frames[cpu];
}

static void lend_this_cpu(unsigned)
{
    trap_set_handler(VECTOR_TIMER, switch_tasks);
    timer_set_period(200 * cpu_count);
    while (__atomic_load_n(&unfinished, __ATOMIC_ACQUIRE))
        spin_pause();
    timer_set_period(0);
}

TEST(smp_tasks_move_between_cpus_in_mid_call)
{
    REQUIRE(cpu_count > 1 && gives_back(), "several CPUs, and a port that unmaps");
    tasks = MUST(kcalloc(cpu_count + 1, sizeof *tasks));
    for (unsigned i = 0; i <= cpu_count; i++) {
        struct task *task = &tasks[i];

        task->stack = MUST(kmem_map(STACK_SIZE, KMEM_WRITE | KMEM_GUARD));
        task->model =
            (struct model){nullptr, 100 * KIB, true, random_start(i), 0, {{nullptr, 0, 0}}};
        task->last_cpu = i;
        task->frame = (struct trap_frame){.rdi = (uintptr_t)task,
                                          .rip = (uintptr_t)task_main,
                                          .cs = 0x08,
                                          .rflags = RFLAGS_INTERRUPTS,
                                          .rsp = (uintptr_t)task->stack + STACK_SIZE - 8,
                                          .ss = 0x10};
    }
    waiting = &tasks[cpu_count];
    unfinished = cpu_count + 1;
    moves = 0;
    kmem_set_idle_limit(MIB);
    smp_run(lend_this_cpu);
    CHECK_LE(MOVES_WANTED, moves);
    for (unsigned i = 0; i <= cpu_count; i++)
        kmem_unmap(tasks[i].stack);
    kfree(tasks);
}
