/* What each CPU has of its own, and running code on all of them. */
#ifndef KERNEL_CPU_H
#define KERNEL_CPU_H

#include <kmem.h>

#define MAX_CPUS   64
#define STACK_SIZE ((size_t)32 << 10)

struct __attribute__((packed)) task_state {
    uint32_t reserved;
    uint64_t unused[4];
    uint64_t interrupt_stack[7];
    uint16_t reserved_too[5], io_map;
};

/* GS points here. */
struct cpu {
    struct cpu *self;
    unsigned number;
    uint32_t apic_id;
    const struct trap_frame *page_fault; /* that kmem is looking at */
    uint64_t gdt[5];
    struct task_state task_state;
    struct kmem_cpu lists;
    char fault_stack[8192], timer_stack[16384];
};

extern struct cpu *cpus[MAX_CPUS];
extern unsigned cpu_count;
extern bool only_cpu_0_flushes;

/* Good only while interrupts are off, if the task can move. */
static inline struct cpu *this_cpu(void)
{
    struct cpu *cpu;

    __asm__ volatile("movq %%gs:0, %0" : "=r"(cpu));
    if (!cpu)
        unreachable();
    return cpu;
}

/* Loads the calling CPU's tables and gives it quick lists. */
void cpu_init(struct cpu *cpu);

void smp_start(void);
/* Runs `work` on every CPU, with interrupts on, and waits for them all. Call it on CPU 0. */
void smp_run(void (*work)(unsigned cpu));

#endif
