/* The platform that `make preload` uses: hooks over mmap, with threads as the CPUs. */
#include "../../mm/hosted/hosted.c"
#include "process.h"

#define MEMORY  (512 * MIB)
#define THREADS 4

static void (*thread_work)(unsigned cpu);
static pthread_barrier_t work_begins, work_ends;

static void *thread_main(void *cpu)
{
    for (;;) {
        pthread_barrier_wait(&work_begins);
        thread_work((unsigned)(uintptr_t)cpu);
        pthread_barrier_wait(&work_ends);
    }
    return nullptr;
}

void platform_start(void)
{
    pthread_t thread;

    setenv("KMEM_LIMIT", "512M", 1);
    kmem_trim(); /* the first call sets the process up, and gives this thread its lists */
    pthread_barrier_init(&work_begins, nullptr, THREADS);
    pthread_barrier_init(&work_ends, nullptr, THREADS);
    for (uintptr_t cpu = 1; cpu < THREADS; cpu++)
        pthread_create(&thread, nullptr, thread_main, (void *)cpu);
}

unsigned platform_cpus(void)
{
    return THREADS;
}

void platform_on_all_cpus(void (*work)(unsigned cpu))
{
    thread_work = work;
    pthread_barrier_wait(&work_begins);
    work(0);
    pthread_barrier_wait(&work_ends);
}

void platform_relax(void)
{
    sched_yield();
}

bool platform_handle_fault(uintptr_t address, uint64_t error_code)
{
    const uint64_t from_ring_3 = 4; /* this process plays the kernel */

    return kmem_page_fault(address, error_code & ~from_ring_3);
}

size_t platform_free_memory(void)
{
    return backed_limit - backed;
}

void leave_only(size_t bytes)
{
    trim_everywhere();
    backed_limit = backed + bytes;
}

void restore_memory(void)
{
    backed_limit = MEMORY;
}

const struct kmem_tables *platform_tables(void)
{
    return nullptr;
}

void *platform_physical(uint64_t)
{
    abort();
}

static void *allocate_and_end(void *unused)
{
    void *chain = nullptr;

    for (size_t size = 8; size < 5000; size *= 2) {
        chain_grow(&chain, size, 100);
        chain_free(&chain);
    }
    EXPECT(hosted_door != &hosted_shut_door);
    return unused;
}

TEST(smp_a_thread_that_ends_gives_its_lists_back)
{
    for (int i = 0; i < 20; i++) {
        pthread_t thread;

        pthread_create(&thread, nullptr, allocate_and_end, nullptr);
        pthread_join(thread, nullptr);
    }
    kmem_trim();
    CHECK_EQ(kmem_stats().cached, 0);
}

static void cache_and_stop_in_a_hit(unsigned cpu)
{
    if (cpu == 1) {
        while (hosted_door == &hosted_shut_door)
            kmem_stats(); /* a thread gets lists once it has had the lock a few times */
        kfree(opaque(kmalloc(100)));
        hosted_door->in_hit = 1;
    }
}

static void end_the_hit(unsigned)
{
    hosted_door->in_hit = 0;
}

TEST(a_trim_leaves_the_lists_of_a_thread_that_is_stopped_in_a_hit)
{
    REQUIRE(!debug_build(), "the default build");
    platform_on_all_cpus(cache_and_stop_in_a_hit);
    kmem_trim();
    EXPECT(kmem_stats().cached > 0);
    platform_on_all_cpus(end_the_hit);
    kmem_trim();
    CHECK_EQ(kmem_stats().cached, 0);
}

TEST(a_zeroed_block_leaves_fresh_pages_untouched)
{
    static unsigned char resident[64 * MIB / KMEM_PAGE];
    size_t touched = 0;
    char *p;

    REQUIRE(!debug_build(), "the default build");
    p = MUST(kzalloc(64 * MIB + KMEM_PAGE));
    CHECK_EQ(mincore(p - (uintptr_t)p % KMEM_PAGE, 64 * MIB, resident), 0);
    for (size_t i = 0; i < sizeof resident; i++)
        touched += resident[i] & 1;
    CHECK_LE(touched, 3);
    kfree(p);
}
