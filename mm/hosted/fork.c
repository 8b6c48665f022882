/*
 * A thread may call malloc with any lock held, so fork must take the heap's lock last. glibc runs
 * the handlers that were registered first last, and extensions.c sees to it that these are. It then
 * takes two locks of its own, whose holders may allocate, so these are dealt with beforehand.
 */
#include "threads.h"
#include <time.h>

/* The lock on the list of streams. It is recursive. */
void _IO_list_lock(void);
void _IO_list_unlock(void);
void _IO_list_resetlock(void);

/* This version does not go through __register_atfork, and its handlers last through exit. */
int libc_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void));
__asm__(".symver libc_atfork, pthread_atfork@GLIBC_2.2.5");

/* Held around the lock on glibc's list of handlers, which is out of reach. */
static pthread_mutex_t registering = PTHREAD_MUTEX_INITIALIZER;

static THREAD_LOCAL struct {
    bool among_threads, holds_registering;
} this_fork;

/* An older glibc has its lock already. One who registers is then stuck, but cannot allocate. */
static bool stop_registering(void)
{
    struct timespec deadline;

    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    return pthread_mutex_timedlock(&registering, &deadline) == 0;
}

/* As in glibc, a lone thread takes no lock, so that it may fork in a signal handler. */
static void before_fork(void)
{
    this_fork.among_threads = !__libc_single_threaded;
    if (!this_fork.among_threads)
        return;
    this_fork.holds_registering = stop_registering();
    _IO_list_lock();
    freeze_heap();
    shut_other_doors();
}

static void in_parent(void)
{
    if (!this_fork.among_threads)
        return;
    thaw_heap();
    _IO_list_unlock();
    if (this_fork.holds_registering)
        pthread_mutex_unlock(&registering);
}

/* Lists that were in mid-change cannot be trusted, so their blocks are lost. */
static void abandon_lists(struct cpu_cache *cache)
{
    for (size_t list = 0; list < LIST_COUNT; list++)
        cache->head[list] = nullptr;
    cache->parcel_count = 0;
    item_notes.lost_items = true;
}

static void retire_vanished_threads(void)
{
    struct cpu_cursor cursor;

    for (struct thread *thread = nullptr; (thread = thread_after(thread, &cursor));) {
        if (!is_another(thread))
            continue;
        if (is_in_hit(thread))
            abandon_lists(cache_of(&thread->lists));
        retire_thread(thread);
    }
}

static void in_child(void)
{
    if (!this_fork.among_threads)
        return;
    small_heap.cursors = large_heap->cursors = nullptr; /* they were on the others' stacks */
    retire_vanished_threads();
    take_lock();
    bulk_take_over();
    drop_lock();
    thaw_heap();
    _IO_list_resetlock();
    pthread_mutex_init(&registering, nullptr);
}

void watch_forks(void)
{
    libc_atfork(before_fork, in_parent, in_child);
}
