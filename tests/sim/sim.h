/*
 * A deterministic simulator. It runs the real library on many pretend CPUs in one thread, and a
 * seed decides everything: the machine, the port, the workload and the schedule.
 *
 *   main.c       picks the scenario, and runs each seed in a process of its own
 *   scheduler.c  CPUs, tasks, interrupts and the lock
 *   mmu.c        sees each load and store, and takes it through that CPU's TLB
 *   host.c       the kernel's side: regions, hooks, a page source, or a memory map
 *   ledger.c     what is really live, against which each NULL and footprint is judged
 *   objects.c    one call of each kind, with its checks
 *   edges.c      calls that must be refused, and rare states
 *   paging.c     frames, page tables and address spaces
 *   misuse.c     ends each run by damaging the heap
 *   workload.c   which calls are made, phase by phase
 */
#ifndef SIM_H
#define SIM_H

#include <kmem.h>

#define KIB  ((size_t)1 << 10)
#define MIB  ((size_t)1 << 20)
#define PAGE KMEM_PAGE

#define MOST_CPUS  256
#define MOST_TASKS 320
#define MOST_DEPTH 4 /* of hooks, as the manual states */

/* All memory lies in one arena: RAM, then a small first region, then the window. */
#define ARENA       ((uintptr_t)0x200000000000)
#define SEED_REGION (ARENA + 96 * MIB)
#define WINDOW      (ARENA + 128 * MIB)
#define ARENA_SIZE  (1280 * MIB)
#define ARENA_PAGES (ARENA_SIZE / PAGE)
#define RAM_START   MIB /* the physical address of ARENA */

enum supply {
    BY_REGIONS,
    BY_SOURCE,
    BY_HOOKS,
    BY_TABLES
};

struct scenario {
    uint64_t seed;
    unsigned cpus, tasks;
    bool per_cpu, single_cpu, has_flush, has_interrupt, has_task_word; /* the port */
    enum supply supply;
    size_t ram, window, stack, granule, seed_region, idle_limit;
    bool tiny_limits, takes_back, zeroed, readable, can_move, can_protect, knows_ram, shrinks;
    bool forges_headers; /* data that ends at a page boundary looks like the header of a live block
                          */
    /* One time in this many, or never if it is 0. */
    unsigned switches, interrupts, hooks_fail, hooks_sleep, hooks_allocate;
    unsigned phases, steps;
};

extern struct scenario sim;

/* Unoptimised code needs larger stacks. */
extern const unsigned stack_scale;

/* What would lie before `payload` if it were a small, live block. */
uint64_t forged_header(const void *payload);
bool has_been_in_haste(void);

/* ---- main.c ---- */

uint64_t below(uint64_t bound);
bool one_in(uint64_t n);
/* From `least` to `most`, with each doubling as likely as any other. */
size_t spread(size_t least, size_t most);
[[noreturn, gnu::format(printf, 1, 2)]] void finding(const char *format, ...);

#define DEMAND(condition)                                                                          \
    ((condition) ? (void)0 : finding("%s:%d: %s", __FILE__, __LINE__, #condition))

/* ---- scheduler.c ---- */

struct task {
    void *stack_pointer;
    char *stack;
    uintptr_t word;                     /* KMEM_TASK_WORD */
    unsigned hook_depth, handler_depth; /* shrinkers count as hooks */
    unsigned shrinker_depth, refusing;
    unsigned whole_heap_calls; /* in progress, which have no bound on interrupts off */
};

extern struct task *task;
extern unsigned cpu_number;

/* Runs `work` in that many tasks, until all have returned. */
void run_tasks(unsigned count, void (*work)(void));
/* Runs `work` alone, on that CPU. */
void run_on(unsigned cpu, void (*work)(void));
/* A place where anything may happen: a switch, an interrupt, a move to another CPU. */
void sim_point(void);
void sim_sleep(void);
void sim_relax(void);
/* Counts the library's loads and stores toward the bound on interrupts off. */
void sim_spend(size_t accesses);
uintptr_t sim_cpu_enter(void);
void sim_cpu_leave(uintptr_t were_on);
/* As those two, for the kernel's own code, which has no bound. */
bool interrupts_set(bool on);
bool sim_interrupts_are_on(void);
bool sim_may_wait(void);
uintptr_t sim_lock(void);
void sim_unlock(uintptr_t token);
bool holds_the_lock(void);
struct kmem_cpu *sim_this_cpu(void);
void sim_interrupt_others(void);
void attach_this_cpu(void);
/* Takes this CPU's lists away, and gives it new ones. */
void replug_this_cpu(void);

/* ---- mmu.c ---- */

#define NO_PAGE (~(size_t)0)

enum contents {
    JUNK = 1,
    ZEROS
};

/* Pages are numbered from the start of the arena, and a frame's number is that of its RAM page. */
static inline size_t page_of(uintptr_t address)
{
    return (address - ARENA) / PAGE;
}

static inline uintptr_t page_address(size_t page)
{
    return ARENA + page * PAGE;
}

void mmu_start(void);
void frame_holds(size_t frame, enum contents contents);
/* Fails if some CPU may still translate an old address to it. */
void frame_is_reused(size_t frame);
bool is_mapped(const void *address, bool write);
/* For the workload's own loads and stores. */
void user_touches(const void *address, size_t len, bool write);
/* The library may not write in a live payload, and no two overlap. */
void set_live(const void *address, size_t len, bool live);
void sim_flush_this_cpu(uintptr_t start, size_t len);
void sim_flush(uintptr_t start, size_t len);
void sim_copy(void *to, const void *from, size_t len);
void sim_fill(void *to, int byte, size_t len);

/* ---- host.c ---- */

extern struct kmem_tables sim_tables;
extern uint64_t injected_failures;
extern unsigned excuses; /* while there are any, a call may fail with memory to spare */

void host_start(void);
/* The frame behind a window page by the hooks' own table, or NO_PAGE. */
size_t hooks_translate(size_t page, bool *writable);
/* Whether kmem has been given this page, which is outside the window. */
bool host_has_given(size_t page);
/* The pages around this one that the source gave as one piece, if any. */
void piece_around(size_t page, size_t *first, size_t *end);
size_t host_used(void);
/* Whether the heap can give any page back, alone. */
bool pages_go_back(void);
void hook_begins(void);
void hook_ends(void);

/* ---- ledger.c ---- */

/* A call in progress, and the worst that it has had to compete with. */
struct call {
    size_t size, peak_demand, peak_used, peak_hidden, rivals;
    uint64_t began, failures;
};

void call_begin(struct call *call, size_t size);
void call_end(struct call *call);
/* Ends a call that found no memory, and fails unless that was so. */
void call_failed(struct call *call, const char *name, size_t align);
void pin(const void *address, size_t len, int change);
/* Pages at addresses that the workload does not see: kmem's records, and frames. */
void pin_hidden(long pages);
void note_host_use(void);
/* Whether no more is in use than what is pinned and this much. */
bool footprint_is_within(size_t idle);

/* ---- objects.c ---- */

enum kind {
    NOTHING,
    BLOCK,
    ZEROED,
    ALIGNED,
    NOT_GROWN,
    SHRINKABLE,
    POOLED,
    SEPARATE,
    MAPPING,
    FRAMES,
    KINDS
};

struct object {
    enum kind kind;
    bool busy;
    char *address;
    size_t size, align;
    uint64_t key; /* of its contents */
    unsigned flags;
};

#define POOLS 3

extern unsigned reports_expected, reports_seen;

void objects_start(void);
void objects_stop(void);
/* These take an object that the caller has marked busy. */
void object_create(struct object *object, enum kind kind, size_t size);
void object_change(struct object *object, size_t size);
void object_destroy(struct object *object);
void move_the_break(size_t most);

/* ---- edges.c ---- */

/* What was placed meanwhile may lie just above the break, and block it. */
extern bool was_crowded;

void refuse_bad_set_up(void);
void make_impossible_calls(void);
void crowd_the_window(void (*meanwhile)(void));
void share_lazy_pages(void);
void wear_the_window(void);

/* ---- misuse.c ---- */

void misuse_the_heap(void);

/* ---- paging.c ---- */

/* Needs an empty heap. Returns whether it added RAM, so that sim.ram is no longer its size. */
bool paging_run(void);
uint64_t paging_root(void);
void paging_load_root(uint64_t root);
void paging_flush_this_cpu(uintptr_t start, size_t len);
void paging_flush(uintptr_t start, size_t len);

/* ---- workload.c ---- */

void workload_run(void);
/* What an interrupt handler or a hook does. */
void workload_nested(void);

#endif
