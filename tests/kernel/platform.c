/* The test framework's platform, in the kernel. */
#include "../suite/test.h"
#include "apic.h"
#include "console.h"
#include "cpu.h"
#include "memory.h"
#include "programs.h"
#include "x86.h"

/* Returns false, unless a fault sends it to touch_faulted. */
bool touch(void *address, enum access access);
extern const char touch_faulted[];

__asm__(".text\n"
        "touch:\n"
        "    cmp $1, %esi\n"
        "    jb 1f\n"
        "    ja 2f\n"
        "    lock orb $0, (%rdi)\n"
        "1:  movb (%rdi), %al\n"
        "    xor %eax, %eax\n"
        "    ret\n"
        "2:  xor %eax, %eax\n"
        "    jmp *%rdi\n"
        "touch_faulted:\n"
        "    mov $1, %eax\n"
        "    ret\n");

static void resume_after_fault(struct trap_frame *frame)
{
    bool fetching = frame->rip == frame->rdi;

    if (fetching || (frame->rip >= (uintptr_t)touch && frame->rip < (uintptr_t)touch_faulted))
        frame->rip = (uintptr_t)touch_faulted;
    else
        trap_set_handler(VECTOR_PAGE_FAULT, nullptr); /* it will fault again, and be reported */
}

bool platform_faults(void *address, enum access access)
{
    trap_set_handler(VECTOR_PAGE_FAULT, resume_after_fault);
    return touch(address, access);
}

void platform_write(const char *text, size_t len, void *unused)
{
    console_write(text, len, unused);
}

enum outcome platform_isolate(const struct test *test, unsigned number)
{
    enum outcome outcome = test_run_one(test, number);

    trap_set_handler(VECTOR_PAGE_FAULT, nullptr);
    trap_set_handler(VECTOR_TIMER, nullptr);
    memory_set_roots(true);
    timer_set_period(USUAL_TICK);
    interrupts_set(true);
    return outcome;
}

size_t platform_free_memory(void)
{
    return kmem_frame_stats().free * KMEM_PAGE;
}

const struct kmem_tables *platform_tables(void)
{
    return &kernel_tables;
}

void *platform_physical(uint64_t address)
{
    return (void *)(DIRECT_MAP + address);
}

void platform_drop_roots(void)
{
    memory_set_roots(false);
}

unsigned platform_cpus(void)
{
    return cpu_count;
}

void platform_on_all_cpus(void (*work)(unsigned cpu))
{
    smp_run(work);
}

void platform_relax(void)
{
    spin_pause();
}

bool selftest_run(const char *filter, uint64_t seed)
{
    return tests_run(filter, seed);
}
