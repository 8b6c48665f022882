/* Frames on per-CPU lists. */
#include "../suite/test.h"
#include "machine.h"

static struct kmem_cpu two_cpus[2];

static void start_two_cpus(void)
{
    machine_power_on();
    kmem_cpu_attach(&two_cpus[0]);
    kmem_cpu_attach(&two_cpus[1]);
    machine.cpu = &two_cpus[0];
}

static void cycle_frames_on_both_cpus(void)
{
    uint64_t held[2][100];

    for (size_t i = 0; i < 400; i++) {
        machine.cpu = &two_cpus[i % 2];
        if (i < 200)
            held[i % 2][i / 2] = kmem_frame_alloc();
        else
            kmem_frame_free(held[i % 2][i / 2 - 100]);
    }
}

BARE_TEST(frames_allocated_and_freed_take_no_lock)
{
    size_t unused, locks;

    REQUIRE(!debug_build(), "a build with no quarantine");
    start_two_cpus();
    unused = kmem_frame_stats().free;
    cycle_frames_on_both_cpus();
    locks = machine.locks;
    for (int turn = 0; turn < 10; turn++)
        cycle_frames_on_both_cpus();
    CHECK_EQ(machine.locks, locks);
    CHECK_EQ(kmem_frame_stats().free, unused);
}

BARE_TEST(a_cached_frame_is_free_to_every_cpu)
{
    uint64_t frame;

    start_two_cpus();
    frame = kmem_frame_alloc();
    CHECK_EQ(kmem_frame_share(frame), KMEM_OK);
    kmem_frame_free(frame);
    CHECK_EQ(kmem_frame_holders(frame), 1);
    kmem_frame_free(frame);
    for (size_t cpu = 0; cpu < 2; cpu++) {
        machine.cpu = &two_cpus[cpu];
        kmem_frame_free(frame);
        CHECK_EQ(take_report(KMEM_DOUBLE_FREE)->address, frame);
        kmem_frames_free(frame, 1);
        CHECK_EQ(take_report(KMEM_DOUBLE_FREE)->address, frame);
        CHECK(!kmem_frame_holders(frame) && kmem_frame_share(frame) == KMEM_ERR_BAD_ADDRESS);
    }
}

BARE_TEST(cached_frames_come_back_before_one_is_refused)
{
    size_t unused, taken = 0;

    start_two_cpus();
    unused = kmem_frame_stats().free;
    kmem_frame_free(kmem_frame_alloc());
    machine.cpu = &two_cpus[1];
    while (kmem_frame_alloc() != KMEM_NO_FRAME)
        taken++;
    CHECK_EQ(taken, unused);
}

BARE_TEST(cached_frames_come_back_at_a_trim_and_a_detach)
{
    uint64_t highest;

    start_two_cpus();
    kmem_frame_free(highest = kmem_frame_alloc());
    machine.cpu = &two_cpus[1];
    kmem_trim();
    CHECK_EQ(kmem_frames_alloc(1, 0, KMEM_NO_LIMIT), highest);
    machine.cpu = &two_cpus[0];
    kmem_frame_free(highest);
    machine.cpu = &two_cpus[1];
    kmem_cpu_detach(&two_cpus[0]);
    set_bytes(&two_cpus[0], sizeof two_cpus[0], 0xff);
    CHECK_EQ(kmem_frame_alloc(), highest);
}
