/* CPUs that take turns on one thread, and tasks that switch only when they yield. */
#include "promise.h"
#include <ucontext.h>
#include <x86intrin.h>

#define MOST_TASKS 16

struct task {
    ucontext_t context;
    uintptr_t word;
    bool done;
};

struct kmem_cpu *running_cpu;
uintptr_t interrupts_are_off;
size_t locks_taken;

static struct kmem_cpu *cpus;
static size_t cpu_count;
static struct task scheduler, tasks[MOST_TASKS], *running_task = &scheduler;
static void (*task_work)(void);

void cpus_start(size_t count)
{
    cpus = host_pages(count * sizeof *cpus);
    cpu_count = count;
    for (size_t i = 0; i < count && build.per_cpu; i++)
        kmem_cpu_attach(running_cpu = &cpus[i]);
}

void run_on_cpu(size_t number)
{
    running_cpu = &cpus[number % cpu_count];
}

void interrupt_other_cpus(void)
{
    struct kmem_cpu *sender = running_cpu;

    for (running_cpu = cpus; running_cpu < cpus + cpu_count; running_cpu++)
        if (running_cpu != sender)
            kmem_interrupt();
    running_cpu = sender;
}

/* Like a kernel's task switch, and unlike swapcontext, it keeps RFLAGS. */
static void switch_to(struct task *next)
{
    struct task *self = running_task;
    uint64_t flags = __readeflags();

    running_task = next;
    swapcontext(&self->context, &next->context);
    __writeeflags(flags);
}

void task_yield(void)
{
    if (running_task != &scheduler && !interrupts_are_off)
        switch_to(&scheduler);
}

uintptr_t *task_word(void)
{
    return &running_task->word;
}

static void task_main(void)
{
    task_work();
    running_task->done = true;
    switch_to(&scheduler);
}

static void task_create(struct task *task, void *stack, size_t stack_size)
{
    getcontext(&task->context);
    task->context.uc_stack.ss_sp = stack;
    task->context.uc_stack.ss_size = stack_size;
    makecontext(&task->context, task_main, 0);
}

void tasks_run(size_t count, size_t stack_size, void (*work)(void))
{
    char *stacks = host_pages(count * stack_size);

    CHECK(count <= MOST_TASKS);
    task_work = work;
    for (size_t i = 0; i < count; i++)
        task_create(&tasks[i], stacks + i * stack_size, stack_size);
    for (size_t left = count; left;) {
        size_t next = random_below(count);

        if (tasks[next].done)
            continue;
        run_on_cpu(next);
        switch_to(&tasks[next]);
        left -= tasks[next].done;
    }
}
