/* The lock, and each thread's quick lists. */
#include "threads.h"
#include "../supply/flight.h"
#include "memory.h"

/*
 * A thread other than the first gets lists of its own after this many misses. The C library frees a
 * few blocks after a thread's destructors have run, and lists that were made then would stay.
 */
#define MISSES_BEFORE_LISTS 16

#define NAPS_FOR_FREEZE 100

/* These are empty and have no room, so every hit misses, and goes on to take the lock. */
static struct kmem_cpu no_lists;
/* Lent to the holder of the lock, if it has no lists. */
static struct thread stand_in;

struct door hosted_shut_door = {.lists = &no_lists};
THREAD_LOCAL struct door *hosted_door = &hosted_shut_door;
THREAD_LOCAL uintptr_t hosted_hook_depth;

static THREAD_LOCAL struct {
    unsigned misses;
    bool starting, froze_heap;
} self;

static pthread_mutex_t heap_mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
static bool freezing;
static pthread_key_t lists_key;

/* ---- Threads ---- */

struct thread *thread_after(const struct thread *thread, struct cpu_cursor *cursor)
{
    struct kmem_cpu *lists = thread ? cpus_next(cursor) : cpus_first(cursor);

    return lists ? CONTAINER_OF(lists, struct thread, lists) : nullptr;
}

void retire_thread(struct thread *thread)
{
    kmem_cpu_detach(&thread->lists);
    munmap(thread, sizeof *thread);
}

static void thread_ends(void *thread)
{
    hosted_door = &hosted_shut_door;
    retire_thread(thread);
}

static void attach_lists(void)
{
    struct thread *thread =
        mmap(nullptr, sizeof *thread, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (thread == MAP_FAILED)
        return;
    thread->door.lists = &thread->lists;
    kmem_cpu_attach(&thread->lists);
    hosted_door = &thread->door;
    pthread_setspecific(lists_key, thread);
}

static void start_process(void)
{
    kmem_cpu_attach(&stand_in.lists);
    hosted_open_window();
    pthread_key_create(&lists_key, thread_ends);
    watch_forks();
    self.misses = MISSES_BEFORE_LISTS - 1;
}

void hosted_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    self.starting = true;
    pthread_once(&once, start_process);
    self.starting = false;
}

SELDOM static void count_early_miss(void)
{
    int saved_errno = errno;

    if (self.starting || hosted_hook_depth)
        return;
    hosted_start();
    if (++self.misses == MISSES_BEFORE_LISTS)
        attach_lists();
    errno = saved_errno;
}

/* ---- The lock ---- */

static bool is_freezing(void)
{
    return __atomic_load_n(&freezing, __ATOMIC_RELAXED);
}

/* Flights that are under way end, and few begin. It cannot wait for good: it may be in one. */
SELDOM static void give_way_to_freeze(void)
{
    for (int naps = 0; naps < NAPS_FOR_FREEZE && !hosted_hook_depth && is_freezing(); naps++)
        nap();
}

/* Under the lock, a thread's door is always open. */
OUT_OF_LINE void hosted_lock(void)
{
    KMEM_CPU_LEAVE(hosted_door); /* or the holder might wait for it */
    if (self.misses < MISSES_BEFORE_LISTS)
        count_early_miss();
    if (RARELY(is_freezing()))
        give_way_to_freeze();
    if (!self.froze_heap)
        pthread_mutex_lock(&heap_mutex);
    if (hosted_door == &hosted_shut_door)
        hosted_door = &stand_in.door;
    RACY_WRITE(hosted_door->lists, &CONTAINER_OF(hosted_door, struct thread, door)->lists);
}

OUT_OF_LINE void hosted_unlock(void)
{
    if (hosted_door == &stand_in.door)
        hosted_door = &hosted_shut_door;
    if (!self.froze_heap)
        pthread_mutex_unlock(&heap_mutex);
}

/* What is in flight has a claim on its thread's stack. */
void freeze_heap(void)
{
    __atomic_store_n(&freezing, true, __ATOMIC_RELAXED);
    for (pthread_mutex_lock(&heap_mutex); flights_are_under_way();
         pthread_mutex_lock(&heap_mutex)) {
        pthread_mutex_unlock(&heap_mutex);
        nap();
    }
    __atomic_store_n(&freezing, false, __ATOMIC_RELAXED);
    self.froze_heap = true;
}

void thaw_heap(void)
{
    self.froze_heap = false;
    pthread_mutex_unlock(&heap_mutex);
}
