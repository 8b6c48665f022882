#include "usage.h"
#include "debug.h"

struct tally *lock_and_enter(enum usage_kind kind, struct page_range range, uint64_t scale,
                             uintptr_t site)
{
    struct tally draft;

    fill_bytes(&draft, 0, sizeof draft);
    draft.range.start = range.start;
    draft.range.end = kind == USAGE_MAPPING ? ceil_to(range.end, KMEM_PAGE) : range.end;
    draft.kind = (uint8_t)kind;
    draft.scale = scale;
    draft.since = last_checkpoint();
    trace_capture(&draft.allocated, site);
    take_lock();
    ledger_erase(kind, range); /* what had these addresses may have gone some other way */
    return KMEM_DEBUG || sampling_period() ? ledger_add(&draft) : NULL;
}

/* A bad pointer, which is about to be reported, changes nothing. */
void usage_strike_out(enum usage_kind kind, uintptr_t address, size_t size)
{
    struct tally *tally;

    take_lock();
    if (size)
        ledger_erase(kind, range_at(address, size));
    else if ((tally = ledger_from(kind, address)) && tally->kind == kind &&
             (tally->range.start == address ||
              (kind == USAGE_MAPPING && tally->range.start / KMEM_PAGE == address / KMEM_PAGE)))
        ledger_remove(tally);
    drop_lock();
}

#if KMEM_DEBUG && defined(KMEM_ONE_UNIT)
static void enter_exactly(enum usage_kind kind, uintptr_t address, size_t size, uintptr_t site)
{
    if (!size)
        return;
    lock_and_enter(kind, range_at(address, size), SCALE_ONE, site);
    drop_lock();
}

/* No set-up call is sure to come before the first frame. */
INTERNAL_DATA struct upcalls upcalls = {.usage_begins = enter_exactly,
                                        .usage_ends = usage_strike_out};
#endif

static void add_to_group(struct usage_group *group, uintptr_t address, size_t bytes, size_t count)
{
    if (!group->count)
        group->example = address;
    group->bytes += bytes;
    group->count += count;
}

void group_record(const struct record *record)
{
    enum usage_kind kind = record->pool ? USAGE_POOL : USAGE_BLOCK;
    struct kmem_trace allocated;

    trace_finish(&allocated, &record->allocated);
    add_to_group(group_for(&ledger_room()->groups, kind, &allocated), record->bytes.start,
                 record_size(record), 1);
}

static size_t scaled(size_t n, uint64_t scale)
{
    return (n * scale + SCALE_ONE / 2) / SCALE_ONE;
}

void group_tally(const struct tally *tally)
{
    size_t bytes = tally->range.end - tally->range.start;
    size_t count = tally->kind == USAGE_FRAMES ? bytes / KMEM_PAGE : 1;

    add_to_group(group_for(&ledger_room()->groups, tally->kind, &tally->allocated),
                 tally->range.start, scaled(bytes, tally->scale),
                 greater(scaled(count, tally->scale), 1));
}

static bool group_if_live(struct record *record, void *unused)
{
    (void)unused;
    if (record_state(record) == RECORD_LIVE)
        group_record(record);
    return true;
}

void group_everything(void)
{
    if (KMEM_DEBUG)
        each_record(group_if_live, NULL);
    for (const struct tally *tally = ledger_next(NULL); tally; tally = ledger_next(tally))
        group_tally(tally);
}
