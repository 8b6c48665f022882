/*
 * Emptying other threads' lists, with no signal and no help from them.
 *
 *   a hit                       the holder of the lock
 *   sets in_hit                 shuts the door
 *   reads the door              membarrier
 *   clears in_hit               waits until in_hit is clear
 *
 * membarrier is a fence on every thread, so the hit needs none: it either sees the door shut, or is
 * seen. The thread opens its door again when it next has the lock.
 */
#include "threads.h"
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A signal handler or a debugger may hold a thread inside a hit for good. */
#define MOST_NAPS 100

void nap(void)
{
    int saved_errno = errno;

    syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 50000}, nullptr);
    errno = saved_errno;
}

static bool membarrier(int command)
{
    return syscall(SYS_membarrier, command, 0, 0) == 0;
}

static bool fence_all_threads(void)
{
    return membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) ||
           (membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) &&
            membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED));
}

bool is_another(const struct thread *thread)
{
    return &thread->door != hosted_door && thread != &stand_in;
}

bool is_in_hit(const struct thread *thread)
{
    return !thread->is_kept_out && __atomic_load_n(&thread->door.in_hit, __ATOMIC_ACQUIRE);
}

/* Returns whether the thread may yet be at its lists. */
static bool shut_door(struct thread *thread)
{
    if (RACY_READ(thread->door.lists) != &no_lists)
        thread->is_kept_out = false;
    RACY_WRITE(thread->door.lists, &no_lists);
    return !thread->is_kept_out;
}

void shut_other_doors(void)
{
    struct cpu_cursor cursor;
    size_t unsure = 0, naps = 0;

    for (struct thread *thread = nullptr; (thread = thread_after(thread, &cursor));)
        unsure += is_another(thread) && shut_door(thread);
    if (!unsure || !fence_all_threads())
        return;
    for (struct thread *thread = nullptr; (thread = thread_after(thread, &cursor));) {
        if (!is_another(thread))
            continue;
        while (!(thread->is_kept_out = !is_in_hit(thread)) && naps++ < MOST_NAPS)
            nap();
    }
}

void hosted_drain_others(void)
{
    int saved_errno = errno;
    struct cpu_cursor cursor;

    take_lock();
    shut_other_doors();
    for (struct thread *thread = nullptr; (thread = thread_after(thread, &cursor));)
        cpus_answer_for(&thread->lists, !is_another(thread) || thread->is_kept_out);
    drop_lock();
    errno = saved_errno;
}
