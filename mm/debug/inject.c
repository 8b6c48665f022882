/* What a user can switch on for each allocation: failure, guard pages, and a trace. */
#include "../port/text.h"
#include "../supply/pager.h"
#include "debug.h"

static struct {
    uint64_t serial, checkpoint;
    uint64_t countdown;
    uint64_t random;
    unsigned per_million;
    unsigned guard_period, guard_turn;
    struct text_sink recorder;
    uint64_t recording_since;
    bool any;
} switches;

bool debug_any_switch(void)
{
    return RARELY(RACY_READ(switches.any));
}

void debug_review_switches(void)
{
    ASSERT_LOCKED();
    RACY_WRITE(switches.any, switches.countdown || switches.per_million || switches.guard_period ||
                                 switches.recorder.write || live_index.kept);
}

static int unlock_after_switching(void)
{
    debug_review_switches();
    drop_lock();
    return KMEM_OK;
}

uint64_t debug_shared_serial(void)
{
    return RACY_READ(switches.serial) + 1;
}

uint64_t debug_next_serial(void)
{
    return __atomic_add_fetch(&switches.serial, 1, __ATOMIC_RELAXED);
}

/* It takes a number of its own, so that no two are alike though no block came between. */
uint64_t kmem_checkpoint(void)
{
    uint64_t checkpoint;

    if (!KMEM_DEBUG)
        return 0;
    take_lock();
    checkpoint = debug_next_serial();
    RACY_WRITE(switches.checkpoint, checkpoint);
    drop_lock();
    return checkpoint;
}

uint64_t last_checkpoint(void)
{
    return KMEM_DEBUG ? RACY_READ(switches.checkpoint) : 0;
}

SELDOM static bool roll_for_failure(void)
{
    take_lock();
    uint64_t roll = scramble(switches.random += 0x2545f4914f6cdd1d);
    bool fail = switches.countdown == 1 ||
                (scramble(roll ^ roll >> 29) >> 32) % 1000000 < switches.per_million;

    RACY_WRITE(switches.countdown, switches.countdown - !!switches.countdown);
    unlock_after_switching();
    return fail;
}

bool debug_should_fail(void)
{
    return RARELY(RACY_READ(switches.countdown) | RACY_READ(switches.per_million)) &&
           roll_for_failure();
}

bool debug_should_guard(void)
{
    unsigned period = RACY_READ(switches.guard_period);

    return period && __atomic_add_fetch(&switches.guard_turn, 1, __ATOMIC_RELAXED) % period == 0;
}

/* A block from before the recording has no line that allocated it, so it gets none. */
SELDOM static void write_trace_line(char operation, const struct record *record)
{
    take_lock();
    struct text_sink sink = switches.recorder;
    uint64_t since = switches.recording_since;

    drop_lock();
    if (!sink.write || record->serial <= since)
        return;
    if (operation == 'f')
        text_print(&sink, "f %lu\n", record->serial - since - 1);
    else
        text_print(&sink, "%c %lu %zu\n", operation, record->serial - since - 1,
                   record_size(record));
}

void debug_note(char operation, const struct record *record)
{
    if (RARELY(RACY_READ(switches.recorder.write)))
        write_trace_line(operation, record);
}

int kmem_record(kmem_write_fn *write, void *context)
{
    if (!KMEM_DEBUG)
        return KMEM_ERR_NEEDS_DEBUG;
    take_lock();
    switches.recording_since = debug_next_serial();
    switches.recorder.context = context;
    RACY_WRITE(switches.recorder.write, write);
    return unlock_after_switching();
}

int kmem_guard_blocks(unsigned period)
{
    if (!KMEM_DEBUG)
        return KMEM_ERR_NEEDS_DEBUG;
    if (period && !window_size())
        return KMEM_ERR_NOT_READY;
    if (period && !pager_can_unmap())
        return KMEM_ERR_CANNOT_FLUSH;
    take_lock();
    RACY_WRITE(switches.guard_period, period);
    return unlock_after_switching();
}

int kmem_fail_nth(uint64_t n)
{
    if (!KMEM_DEBUG)
        return KMEM_ERR_NEEDS_DEBUG;
    take_lock();
    RACY_WRITE(switches.countdown, n);
    return unlock_after_switching();
}

int kmem_fail_randomly(unsigned per_million, uint64_t seed)
{
    if (!KMEM_DEBUG)
        return KMEM_ERR_NEEDS_DEBUG;
    if (per_million > 1000000)
        return KMEM_ERR_TOO_LARGE;
    take_lock();
    switches.random = seed;
    RACY_WRITE(switches.per_million, per_million);
    return unlock_after_switching();
}
