/*
 * Each CPU has a task on it, or is idle. One CPU runs at a time, and at any point another may take
 * its turn. Where interrupts are on, a handler may run as well, or the task may lose its CPU.
 */
#include "sim.h"
#include <sys/mman.h>

#define STACK_MARK   0x5354414b454e4421
#define IDLE_STACK   (16 * KIB)
#define MOST_STALLED 3000000 /* turns of waiting, with no lock taken meanwhile */
/* The manual's bound is 20,000 instructions, of which at least a third touch memory. */
#define MOST_ACCESSES 6600

struct cpu {
    struct task *running; /* NULL if it is idle */
    struct task idle;     /* answers interrupts meanwhile */
    bool interrupts_off, interrupt_pending, attached, timed, answering;
    size_t spent;
    struct kmem_cpu *lists;
};

struct task *task;
unsigned cpu_number;

static struct cpu cpus[MOST_CPUS];
static struct task tasks[MOST_TASKS], outside, *waiting[MOST_TASKS];
static unsigned waiting_count, unfinished;
static struct cpu *lock_holder;
static void (*task_work)(void);
static size_t stalled, accesses_until_point;

#define this_cpu (&cpus[cpu_number])

/* Saves RFLAGS too, as an interrupt does. */
void switch_stacks(void **save, void *load);
__asm__(".text\n"
        "switch_stacks:\n"
        "    pushfq; push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15\n"
        "    mov %rsp, (%rdi)\n"
        "    mov %rsi, %rsp\n"
        "    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; popfq\n"
        "    ret\n");

static void prepare(struct task *fresh, char *stack, size_t size, void (*entry)(void))
{
    uintptr_t *top = (uintptr_t *)(stack + size);

    top[-2] = (uintptr_t)entry;
    top[-3] = 0x202;
    *fresh = (struct task){.stack_pointer = top - 9, .stack = stack};
    *(uint64_t *)stack = STACK_MARK;
}

static char *new_memory(size_t size)
{
    return mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void switch_to(struct task *next)
{
    struct task *previous = task;

    if (previous->stack && *(uint64_t *)previous->stack != STACK_MARK)
        finding("a stack of %zu bytes overflowed", sim.stack);
    task = next;
    if (next != previous)
        switch_stacks(&previous->stack_pointer, next->stack_pointer);
}

static void idle_main(void);

static void turn_to(struct cpu *cpu)
{
    cpu_number = (unsigned)(cpu - cpus);
    if (!cpu->running && !cpu->answering && waiting_count) {
        unsigned which = (unsigned)below(waiting_count);

        cpu->running = waiting[which];
        waiting[which] = waiting[--waiting_count];
    }
    if (!cpu->running && !cpu->idle.stack)
        prepare(&cpu->idle, new_memory(IDLE_STACK), IDLE_STACK, idle_main);
    switch_to(cpu->running ? cpu->running : &cpu->idle);
}

static void turn_to_any(void)
{
    unsigned first = (unsigned)below(sim.cpus);

    for (unsigned i = 0; i < sim.cpus; i++) {
        struct cpu *cpu = &cpus[(first + i) % sim.cpus];

        if (cpu->running || cpu->answering || cpu->interrupt_pending || waiting_count) {
            turn_to(cpu);
            return;
        }
    }
    switch_to(&outside);
}

static void run_handler(void (*handler)(void))
{
    this_cpu->interrupts_off = true;
    task->handler_depth++;
    handler();
    task->handler_depth--;
    DEMAND(this_cpu->interrupts_off && !holds_the_lock());
    this_cpu->interrupts_off = false;
}

static void answer_interrupt(void)
{
    this_cpu->interrupt_pending = false;
    this_cpu->timed = true;
    this_cpu->spent = 0;
    kmem_interrupt();
    this_cpu->timed = false;
}

static void idle_main(void)
{
    for (;; turn_to_any()) {
        this_cpu->answering = true;
        if (this_cpu->interrupt_pending)
            run_handler(answer_interrupt);
        this_cpu->answering = false;
    }
}

static void give_up_the_cpu(void)
{
    waiting[waiting_count++] = task;
    this_cpu->running = nullptr;
    turn_to_any();
}

static bool may_be_moved(void)
{
    return !this_cpu->interrupts_off && task_work;
}

void sim_point(void)
{
    if (!this_cpu->interrupts_off && this_cpu->interrupt_pending && one_in(2))
        run_handler(answer_interrupt);
    if (may_be_moved() && one_in(sim.interrupts))
        run_handler(workload_nested);
    if (!one_in(sim.switches))
        return;
    if (may_be_moved() && one_in(3))
        give_up_the_cpu();
    else
        turn_to_any();
}

void sim_relax(void)
{
    DEMAND(!holds_the_lock());
    if (++stalled > MOST_STALLED)
        finding("it waits for ever");
    if (!this_cpu->interrupts_off && this_cpu->interrupt_pending)
        run_handler(answer_interrupt);
    if (may_be_moved())
        give_up_the_cpu();
    else
        turn_to_any();
}

void sim_sleep(void)
{
    for (size_t turns = spread(1, 30); turns; turns--)
        sim_relax();
}

void sim_spend(size_t accesses)
{
    struct cpu *cpu = this_cpu;

    cpu->spent += accesses;
    if (cpu->timed && cpu->spent > (task->whole_heap_calls ? 500000000 : MOST_ACCESSES))
        finding("interrupts stayed off for %zu loads and stores", cpu->spent);
    if (!accesses_until_point--) {
        accesses_until_point = below(60 * (uint64_t)sim.switches);
        sim_point();
    }
}

/* ---- The port ---- */

bool interrupts_set(bool on)
{
    bool were_on = !this_cpu->interrupts_off;

    this_cpu->interrupts_off = !on;
    return were_on;
}

bool sim_interrupts_are_on(void)
{
    return !this_cpu->interrupts_off;
}

bool sim_may_wait(void)
{
    return sim.single_cpu || !this_cpu->interrupts_off;
}

enum {
    WERE_ON = 1,
    WAS_TIMED = 2
};

uintptr_t sim_cpu_enter(void)
{
    uintptr_t token;

    sim_point();
    token = (interrupts_set(false) ? WERE_ON : 0) | (this_cpu->timed ? WAS_TIMED : 0);
    if (!this_cpu->timed)
        this_cpu->spent = 0;
    this_cpu->timed = true;
    return token;
}

void sim_cpu_leave(uintptr_t token)
{
    DEMAND(this_cpu->interrupts_off);
    this_cpu->timed = token & WAS_TIMED;
    interrupts_set(token & WERE_ON);
    sim_point();
}

bool holds_the_lock(void)
{
    return lock_holder == this_cpu;
}

uintptr_t sim_lock(void)
{
    uintptr_t token = sim_cpu_enter();

    if (holds_the_lock())
        finding("the lock was taken twice");
    while (lock_holder)
        turn_to(lock_holder);
    lock_holder = this_cpu;
    stalled = 0;
    sim_point();
    return token;
}

void sim_unlock(uintptr_t token)
{
    DEMAND(holds_the_lock());
    lock_holder = nullptr;
    sim_cpu_leave(token);
}

struct kmem_cpu *sim_this_cpu(void)
{
    DEMAND(this_cpu->interrupts_off);
    return this_cpu->attached ? this_cpu->lists : nullptr;
}

void sim_interrupt_others(void)
{
    DEMAND(sim.has_interrupt && this_cpu->interrupts_off && !holds_the_lock());
    for (unsigned i = 0; i < sim.cpus; i++)
        cpus[i].interrupt_pending |= i != cpu_number;
    sim_point();
}

/* ---- For the workload ---- */

void attach_this_cpu(void)
{
    bool were_on = interrupts_set(false);

    if (!this_cpu->lists)
        this_cpu->lists = (struct kmem_cpu *)new_memory(sizeof(struct kmem_cpu));
    kmem_cpu_attach(this_cpu->lists);
    this_cpu->attached = true;
    interrupts_set(were_on);
}

void replug_this_cpu(void)
{
    bool were_on;

    if (!this_cpu->attached)
        return;
    were_on = interrupts_set(false);
    this_cpu->attached = false;
    kmem_cpu_detach(this_cpu->lists);
    if (sim.cpus == 1) { /* or it would miss the others' shootdowns */
        interrupts_set(were_on);
        kmem_trim();
        interrupts_set(false);
    }
    sim_flush_this_cpu(WINDOW, sim.window);
    attach_this_cpu();
    interrupts_set(were_on);
}

static void (*lone_work)(void);

static void task_main(void)
{
    (task_work ? task_work : lone_work)();
    DEMAND(!this_cpu->interrupts_off);
    unfinished--;
    this_cpu->running = nullptr;
    turn_to_any();
}

void run_tasks(unsigned count, void (*work)(void))
{
    static char *stacks; /* side by side, as a kernel's may be */

    if (!stacks)
        stacks = new_memory(MOST_TASKS * sim.stack);
    for (unsigned i = 0; i < count; i++) {
        prepare(&tasks[i], stacks + i * sim.stack, sim.stack, task_main);
        waiting[waiting_count++] = &tasks[i];
    }
    task = &outside;
    task_work = work;
    unfinished = count;
    turn_to_any();
    task_work = nullptr;
    DEMAND(!unfinished);
}

void run_on(unsigned cpu, void (*work)(void))
{
    static alignas(16) char stack[256 * KIB];

    prepare(&tasks[0], stack, sizeof stack, task_main);
    cpus[cpu].running = &tasks[0];
    task = &outside;
    lone_work = work;
    unfinished = 1;
    turn_to(&cpus[cpu]);
    DEMAND(!unfinished);
}
