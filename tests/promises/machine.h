/* A pretend kernel on one thread, so that every run is the same: memory, CPUs and tasks. */
#ifndef PROMISES_MACHINE_H
#define PROMISES_MACHINE_H

#include <kmem.h>
#include <stdio.h>
#include <string.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

struct build {
    bool debug, per_cpu, interrupts_others, flushes;
};

extern const struct build build;

[[noreturn, gnu::format(printf, 1, 2)]] void fail(const char *format, ...);
/* Fails the promise, unless it has said that it expects to end so. */
[[noreturn]] void panic(void);
extern bool panic_is_expected;

/* ---- Memory ---- */

enum supply {
    REGION = 1 << 0,
    SOURCE = 1 << 1,
    HOOKS = 1 << 2,
    TABLES = 1 << 3, /* real page tables, though the window behind them is plain memory */
    CALLS_OUT = SOURCE | HOOKS,
    WINDOWED = HOOKS | TABLES,
    GROWING = SOURCE | HOOKS | TABLES,
    ANY_SUPPLY = REGION | GROWING
};

extern enum supply supply;
/* A promise may change these before it calls memory_start. */
extern struct kmem_source source;
extern struct kmem_hooks hooks;
/* These run at the start of `map` and `take`, and of `unmap` and `give`. */
extern void (*on_growth)(void), (*on_return)(void);

/* A window is four times `ram`. */
void memory_start(size_t ram);
/* What kmem has taken of a supply that grows. */
size_t memory_used(void);
void *host_pages(size_t len);
void strict_memcpy(void *to, const void *from, size_t len);

/* ---- CPUs ---- */

extern struct kmem_cpu *running_cpu;
extern uintptr_t interrupts_are_off;
extern size_t locks_taken; /* counted only if the port has lists for each CPU */

/* Attaches them only if the port has lists for each CPU. */
void cpus_start(size_t count);
/* Takes `number` modulo their count. */
void run_on_cpu(size_t number);
void interrupt_other_cpus(void);

static inline uintptr_t interrupts_disable(void)
{
    uintptr_t were_off = interrupts_are_off;

    interrupts_are_off = true;
    return were_off;
}

/* ---- Tasks ---- */

/* Runs each on its own CPU, on stacks that lie side by side, until all have returned. */
void tasks_run(size_t count, size_t stack_size, void (*work)(void));
void task_yield(void);
uintptr_t *task_word(void);

#endif
