/*
 * TLB shootdown, with no lock. Each one takes a number. A CPU answers by reading the latest number
 * and then dropping its whole TLB, which serves every shootdown up to that one.
 */
#include "apic.h"
#include "cpu.h"
#include "x86.h"
#include <kmem_port.h>

bool tlb_shootdown_disabled;

static uint64_t latest;

void tlb_answer_shootdown(void)
{
    uint64_t number = __atomic_load_n(&latest, __ATOMIC_ACQUIRE);

    load_page_root(kmem_read_cr3());
    __atomic_store_n(&this_cpu()->flushed, number, __ATOMIC_RELEASE);
}

void tlb_shootdown(uintptr_t start, size_t len)
{
    bool were_on = interrupts_set(false);
    const struct cpu *sender = this_cpu();
    unsigned count = tlb_shootdown_disabled ? 1 : __atomic_load_n(&cpu_count, __ATOMIC_ACQUIRE);
    uint64_t number = __atomic_add_fetch(&latest, 1, __ATOMIC_ACQ_REL);

    kmem_flush_this_cpu(start, len);
    if (count > 1)
        apic_interrupt_others(VECTOR_SHOOTDOWN);
    interrupts_set(were_on);

    /* Interrupts are on, so two CPUs that wait for each other both get their answer. */
    for (unsigned i = 0; count > 1 && i < count; i++)
        while (cpus[i] != sender && __atomic_load_n(&cpus[i]->flushed, __ATOMIC_ACQUIRE) < number)
            spin_pause();
}
