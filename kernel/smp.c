/* Starting the other CPUs, and giving them work. */
#include "acpi.h"
#include "apic.h"
#include "clock.h"
#include "console.h"
#include "cpu.h"
#include "memory.h"
#include "text.h"
#include "x86.h"

#define REAL_MODE_LIMIT  ((uint64_t)1 << 20)
#define START_TIMEOUT_MS 10000

extern const char trampoline_start[], trampoline_end[];

/* For the one CPU that is waking. The trampoline reads the first two. */
uint64_t waking_root;
char *waking_stack;
static struct cpu *waking_cpu;

/* Otherwise only their CPUs' registers would hold these, and a leak scan would report them. */
static struct {
    void *volatile cpu, *volatile stack;
} holdings[MAX_CPUS];

static struct {
    void (*work)(unsigned cpu);
    uint64_t number;
    unsigned unfinished;
} job;

/* Between jobs the stack holds only stale pointers, so it is no root. */
static void do_job(unsigned cpu, const char *stack)
{
    interrupts_set(true);
    kmem_add_stack(stack, STACK_SIZE);
    job.work(cpu);
    kmem_remove_root(stack);
    interrupts_set(false);
}

[[noreturn]] void other_cpu_main(void);

void other_cpu_main(void)
{
    struct cpu *cpu = waking_cpu;
    const char *stack = waking_stack - STACK_SIZE;

    cpu->apic_id = apic_enable();
    cpu_init(cpu);
    for (uint64_t done = 0;; done++) {
        while (__atomic_load_n(&job.number, __ATOMIC_ACQUIRE) == done)
            wait_for_interrupt();
        do_job(cpu->number, stack);
        if (!__atomic_sub_fetch(&job.unfinished, 1, __ATOMIC_ACQ_REL))
            apic_interrupt_others(VECTOR_WAKE);
    }
}

void smp_run(void (*work)(unsigned cpu))
{
    job.work = work;
    job.unfinished = cpu_count - 1;
    __atomic_add_fetch(&job.number, 1, __ATOMIC_RELEASE);
    if (cpu_count > 1)
        apic_interrupt_others(VECTOR_WAKE);
    work(0);
    interrupts_set(false);
    while (__atomic_load_n(&job.unfinished, __ATOMIC_ACQUIRE))
        wait_for_interrupt();
    interrupts_set(true);
}

static void start_cpu(uint32_t apic_id, uint64_t trampoline)
{
    char *stack = kmem_map(STACK_SIZE, KMEM_WRITE | KMEM_GUARD);
    unsigned before = cpu_count;

    waking_cpu = kmem_map(sizeof *waking_cpu, KMEM_WRITE);
    if (!stack || !waking_cpu)
        fail("too little RAM for CPU %u", before);
    waking_stack = stack + STACK_SIZE;
    holdings[before].cpu = waking_cpu;
    holdings[before].stack = stack;
    apic_start_cpu(apic_id, trampoline);
    for (unsigned waited = 0; __atomic_load_n(&cpu_count, __ATOMIC_ACQUIRE) == before; waited++) {
        if (waited == START_TIMEOUT_MS)
            fail("the CPU with APIC ID %u did not start", apic_id);
        delay(1000);
    }
}

void smp_start(void)
{
    uint32_t apic_ids[MAX_CPUS];
    size_t count = acpi_list_cpus(apic_ids, MAX_CPUS, apic_highest_id());
    uint64_t trampoline;

    if (count < 2)
        return;
    trampoline = kmem_frames_alloc(1, 0, REAL_MODE_LIMIT);
    if (trampoline == KMEM_NO_FRAME)
        fail("no frame below 1 MiB is free to start the other CPUs in");
    memcpy((void *)(DIRECT_MAP + trampoline), trampoline_start,
           (size_t)(trampoline_end - trampoline_start));
    waking_root = kernel_tables.root;

    for (size_t i = 0; i < count; i++)
        if (apic_ids[i] != cpus[0]->apic_id)
            apic_reset_cpu(apic_ids[i]);
    delay(10000);
    for (size_t i = 0; i < count && cpu_count < MAX_CPUS; i++)
        if (apic_ids[i] != cpus[0]->apic_id)
            start_cpu(apic_ids[i], trampoline);
    kmem_frame_free(trampoline);
}
