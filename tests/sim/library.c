/*
 * kmem with the simulator's port. The switches that a real port fixes at compile time are variables
 * here. This file is built with -fsanitize=kernel-address, so that mmu.c sees its loads and stores.
 */
#include "sim.h"

#define KMEM_PER_CPU       sim.per_cpu
#define KMEM_SINGLE_CPU    sim.single_cpu
#define KMEM_HAS_FLUSH     sim.has_flush
#define KMEM_HAS_INTERRUPT sim.has_interrupt
#define KMEM_HAS_TASK_WORD sim.has_task_word

#define KMEM_CPU_ENTER()                sim_cpu_enter()
#define KMEM_CPU_LEAVE(token)           sim_cpu_leave(token)
#define KMEM_LOCK()                     sim_lock()
#define KMEM_UNLOCK(token)              sim_unlock(token)
#define KMEM_THIS_CPU()                 sim_this_cpu()
#define KMEM_TASK_WORD()                (&task->word)
#define KMEM_INTERRUPT_OTHERS()         sim_interrupt_others()
#define KMEM_INTERRUPTS_ARE_ON()        sim_interrupts_are_on()
#define KMEM_MAY_WAIT()                 sim_may_wait()
#define KMEM_RELAX()                    sim_relax()
#define KMEM_FLUSH(start, len)          paging_flush(start, len)
#define KMEM_FLUSH_THIS_CPU(start, len) paging_flush_this_cpu(start, len)
#define KMEM_PAGE_ROOT()                paging_root()
#define KMEM_LOAD_ROOT(root)            paging_load_root(root)
#define KMEM_HAS_NX()                   true
#define KMEM_COPY(to, from, len)        sim_copy(to, from, len)
#define KMEM_FILL(to, byte, len)        sim_fill(to, byte, len)
#define KMEM_LOG(text, len)             ((void)!write(1, text, len))
#define KMEM_PANIC()                    finding("kmem panicked")
#define KMEM_SANITIZER                  0
#define KMEM_ASSERTS                    1
#define KMEM_TUNED(usual, tiny)         (sim.tiny_limits ? (tiny) : (usual))

#ifdef __OPTIMIZE__
const unsigned stack_scale = 1;
#else
const unsigned stack_scale = 4;
#endif

#include <unistd.h>

#include <kmem.c>

uint64_t forged_header(const void *payload)
{
    union {
        struct block block;
        uint64_t word;
    } header = {{.units = MIN_UNITS, .left = LEFT_TAKEN, .state = BLOCK_USED}};

    header.block.check = header_check(SMALL_KEY, block_of(payload), MIN_UNITS);
    return header.word;
}

bool has_been_in_haste(void)
{
    return haste.has_rounded;
}
