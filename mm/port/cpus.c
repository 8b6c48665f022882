/*
 * Each request takes a number, and a CPU's answer serves all up to the latest. A new request asks
 * every CPU afresh. That cannot starve an earlier one, since each asker waits before it asks again.
 */
#include "cpus.h"

static struct {
    struct cpu_header *newest;
    size_t count;
    uint64_t changes;
    uint64_t asked, completed, last_flush;
    size_t unanswered;
    uintptr_t flush_start; /* of request `last_flush` */
    size_t flush_len;
    uint64_t drains_asked;
    size_t undrained;
} attached;

void cpus_add(struct kmem_cpu *cpu)
{
    struct cpu_header *header = (struct cpu_header *)cpu;

    ASSERT_LOCKED();
    header->next = attached.newest;
    header->serial = ++attached.changes;
    header->answered = attached.asked;
    header->drained = attached.drains_asked;
    attached.newest = header;
    attached.count++;
}

static void note_answer(struct cpu_header *header)
{
    attached.unanswered -= header->answered != attached.asked;
    header->answered = attached.asked;
    if (!attached.unanswered)
        __atomic_store_n(&attached.completed, attached.asked, __ATOMIC_RELEASE);
}

static void note_drained(struct cpu_header *header)
{
    attached.undrained -= header->drained != attached.drains_asked;
    header->drained = attached.drains_asked;
}

void cpus_remove(struct kmem_cpu *cpu)
{
    struct cpu_header *header = (struct cpu_header *)cpu, **link = &attached.newest;

    ASSERT_LOCKED();
    while (*link && *link != header)
        link = &(*link)->next;
    if (!*link)
        return;
    note_answer(header);
    note_drained(header);
    *link = header->next;
    attached.count--;
    attached.changes++;
}

size_t cpus_count(void)
{
    return attached.count;
}

static struct kmem_cpu *cursor_move(struct cpu_cursor *cursor, struct cpu_header *to)
{
    cursor->at = to;
    cursor->serial = to ? to->serial : 0;
    cursor->changes = attached.changes;
    return (struct kmem_cpu *)to;
}

struct kmem_cpu *cpus_first(struct cpu_cursor *cursor)
{
    return cursor_move(cursor, attached.newest);
}

struct kmem_cpu *cpus_next(struct cpu_cursor *cursor)
{
    struct cpu_header *next = cursor->changes == attached.changes ? cursor->at : attached.newest;

    while (next && next->serial >= cursor->serial)
        next = next->next;
    return cursor_move(cursor, next);
}

/* These three need the lock, and to be inside KMEM_CPU_ENTER. */
static void answer_flush(struct kmem_cpu *cpu)
{
    struct cpu_header *header = (struct cpu_header *)cpu;

    if (header->answered + 1 == attached.last_flush)
        KMEM_FLUSH_THIS_CPU(attached.flush_start, attached.flush_len);
    else if (header->answered < attached.last_flush)
        KMEM_FLUSH_THIS_CPU(0, NO_SIZE);
    note_answer(header);
}

static void answer_drain(struct kmem_cpu *cpu)
{
    struct cpu_header *header = (struct cpu_header *)cpu;

    if (header->drained != attached.drains_asked && upcalls.drain_cpu(cpu))
        note_drained(header);
}

static void answer(struct kmem_cpu *cpu)
{
    answer_drain(cpu);
    answer_flush(cpu);
}

void cpus_answer_for(struct kmem_cpu *cpu, bool may_drain)
{
    if (may_drain)
        answer(cpu);
    else
        note_answer((struct cpu_header *)cpu);
}

void cpus_answer(void)
{
    lock_token token = KMEM_CPU_ENTER();
    struct kmem_cpu *cpu = KMEM_THIS_CPU();

    if (KMEM_HAS_INTERRUPT && cpu) {
        take_lock();
        answer(cpu);
        drop_lock();
    }
    KMEM_CPU_LEAVE(token);
}

/*
 * `len` is 0 if there is nothing to flush. Nothing may preempt it between taking its number and
 * raising the interrupt, since earlier askers then wait for the answers to this one.
 */
static void ask_and_wait(uintptr_t start, size_t len)
{
    lock_token token = KMEM_CPU_ENTER();
    struct kmem_cpu *cpu;
    uint64_t number;
    bool others;

    take_lock();
    cpu = KMEM_THIS_CPU();
    number = ++attached.asked;
    attached.unanswered = attached.count;
    if (len) {
        attached.last_flush = number;
        attached.flush_start = start;
        attached.flush_len = len;
    }
    if (cpu)
        answer_flush(cpu);
    else if (len)
        KMEM_FLUSH_THIS_CPU(start, len);
    others = attached.unanswered;
    drop_lock();
    if (others)
        KMEM_INTERRUPT_OTHERS();
    KMEM_CPU_LEAVE(token);
    while (others && __atomic_load_n(&attached.completed, __ATOMIC_ACQUIRE) < number)
        KMEM_RELAX();
}

OUT_OF_LINE void flush_everywhere(uintptr_t start, size_t len)
{
    lock_token token;

    ASSERT(may_flush());
    if (KMEM_HAS_FLUSH) {
        KMEM_FLUSH(start, len);
    } else if (KMEM_HAS_INTERRUPT) {
        ask_and_wait(start, len);
    } else {
        token = KMEM_CPU_ENTER();
        KMEM_FLUSH_THIS_CPU(start, len);
        KMEM_CPU_LEAVE(token);
    }
}

void cpus_drain(unsigned rounds, bool wait)
{
    lock_token token;

    take_lock();
    attached.drains_asked++;
    attached.undrained = attached.count;
    for (; wait && rounds && attached.undrained; rounds--) {
        drop_lock();
        cpus_answer();
        ask_and_wait(0, 0);
        take_lock();
    }
    drop_lock();
    if (!wait) {
        token = KMEM_CPU_ENTER();
        KMEM_INTERRUPT_OTHERS();
        KMEM_CPU_LEAVE(token);
    }
}
