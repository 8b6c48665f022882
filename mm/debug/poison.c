/* Red zones, and the quarantine in which freed blocks wait, poisoned, before they are reused. */
#include "../policy/damage.h"
#include "../policy/free.h"
#include "../policy/idle.h"
#include "../supply/flight.h"
#include "debug.h"

#define MAX_QUARANTINE (4 * MEBI)
/* Blocks leave in batches of this share of the limit, so that most frees take the lock once. */
#define BATCHES 256

static struct {
    struct record *oldest, *newest;
    size_t weight;
    size_t mapped; /* of that, the addresses or pages that guarded blocks hold on to */
} quarantine;

struct page_range record_span(const struct record *record)
{
    const struct mapping *mapping = record->mapping;

    if (RARELY(mapping))
        return (struct page_range){mapping->start,
                                   mapping->start + (mapping->unbacked ? 0 : mapping->len)};
    return (struct page_range){(uintptr_t)(record + 1), (uintptr_t)block_right(block_of(record))};
}

/* `from` is below `to`, and both are multiples of 8. */
HOT_INLINE bool words_are_poison(uintptr_t from, uintptr_t to)
{
    return words_are((const void *)from, POISON_WORD, (to - from) / 8);
}

/* Of the sixteen bytes there, at any alignment. */
HOT_INLINE bool pair_is_poison(uintptr_t at)
{
    const struct OVERLAY __attribute__((packed)) {
        uint64_t low, high;
    } *pair = (const void *)at;

    return USUALLY(pair->low == POISON_WORD) && USUALLY(pair->high == POISON_WORD);
}

/* The second zone is seldom longer than the two pairs at its ends. */
bool red_zones_are_poison(const struct record *record)
{
    uintptr_t from = record->bytes.end, last = (uintptr_t)block_right(block_of(record)) - RED_ZONE;

    return pair_is_poison((uintptr_t)(record + 1)) && pair_is_poison(from) &&
           pair_is_poison(last) &&
           (USUALLY(last - from <= RED_ZONE) ||
            words_are_poison(floor_to(from + RED_ZONE, 8), last));
}

/* The slow and exact way. */
SELDOM static bool bytes_are_poison(const struct record *record, bool live,
                                    struct kmem_report *report)
{
    struct page_range span = record_span(record);

    for (uintptr_t at = span.start; at < span.end; at++) {
        if (at == span.start && at + 8 <= record->bytes.start &&
            words_are_poison(at, record->bytes.start))
            at = record->bytes.start;
        at = live && at == record->bytes.start ? record->bytes.end : at;
        if (at == span.end || *(const uint8_t *)at == KMEM_POISON)
            continue;
        if (!live)
            report_begin(report, KMEM_USE_AFTER_FREE, at, "written since it was freed");
        else if (at < record->bytes.start)
            report_begin(report, KMEM_UNDERFLOW, at, "written before its start");
        else
            report_begin(report, KMEM_OVERFLOW, at, "written past its end");
        describe_record(report, record);
        return false;
    }
    return true;
}

bool poison_intact(const struct record *record, bool live, struct kmem_report *report)
{
    uintptr_t end = (uintptr_t)block_right(block_of(record));

    if (USUALLY(!record->mapping) && USUALLY(live ? red_zones_are_poison(record)
                                                  : words_are_poison((uintptr_t)(record + 1), end)))
        return true;
    return bytes_are_poison(record, live, report);
}

SELDOM void guard_pages_drop(struct mapping *mapping, uintptr_t site)
{
    take_lock();
    mapping_destroy(mapping);
    unlock_and_report(site);
}

OUT_OF_LINE static void retire_or_report(struct record *record, uintptr_t site)
{
    struct block *block = block_of(record);
    struct kmem_report report;
    struct live_block live;

    /* The size in the header bounds the search for spoiled bytes, so it goes first. */
    if (RARELY(!is_surely_small_and_live(record))) {
        if (!lock_if_live(record, &live, site))
            return;
        drop_lock();
    }
    if (RARELY(!poison_intact(record, false, &report))) {
        block_set_state(block, BLOCK_DAMAGED);
        report_send(&report, site);
        return;
    }
    if (RARELY(record->mapping))
        guard_pages_drop(record->mapping, site);
    if (!free_hit(block))
        free_slowly(record, site);
}

HOT_INLINE void retire(struct record *record, uintptr_t site)
{
    struct block *block = block_of(record);
    size_t weight = record->weight;

    /* A damaged header disagrees with the weight, and so does a guarded block's. */
    if (RARELY(weight != block_bytes(block)) ||
        RARELY(!words_are((const void *)(record + 1), POISON_WORD,
                          (weight - HEADER - sizeof *record) / 8)))
        retire_or_report(record, site);
    else if (RARELY(!free_hit(block)))
        free_slowly(record, site);
}

SELDOM static void note_heavy_leaver(const struct record *record)
{
    quarantine.mapped -= record->mapping ? record->mapping->len : 0;
    if (record_size(record) > EXACT_MAX_SIZE)
        epitaph_add(record);
}

/*
 * Needs the lock, and drops it. Retires the oldest block, and more until they weigh `wanted` or
 * `spared` is next. If they are much they are in flight meanwhile: another call may need them.
 */
FLATTENED static void unlock_and_retire(size_t wanted, const struct record *spared, uintptr_t site)
{
    struct record *record = quarantine.oldest, *end = record;
    size_t weight = 0;

    do {
        if (RARELY(end->weight > EXACT_MAX_SIZE) || RARELY(end->mapping))
            note_heavy_leaver(end);
        record_set_state(end, RECORD_RETIRED);
        weight += end->weight;
        end = end->next;
    } while (weight < wanted && end != spared);
    quarantine.oldest = end;
    quarantine.weight -= weight;
    if (weight > LARGE_BLOCK)
        flights_add(weight);
    drop_lock();

    for (struct record *next; record != end; record = next) {
        next = record->next;
        retire(record, site);
    }
    if (weight > LARGE_BLOCK) {
        take_lock();
        flights_land(weight, true);
        drop_lock();
    }
}

void quarantine_flush(uintptr_t site)
{
    take_lock();
    for (size_t most = quarantine_bytes() / RECORD_SPAN + 1; most && quarantine.oldest; most--) {
        unlock_and_retire(0, NULL, site);
        take_lock();
    }
    drop_lock();
}

HOT_INLINE size_t quarantine_limit(void)
{
    return lesser(idle_limit() / 4, MAX_QUARANTINE);
}

/* Needs the lock, and drops it. The newest block stays, however large it is. */
OUT_OF_LINE static void unlock_and_make_room(uintptr_t site)
{
    while (quarantine.weight > quarantine_limit() && quarantine.oldest != quarantine.newest) {
        unlock_and_retire(quarantine_limit() / BATCHES, quarantine.newest, site);
        take_lock();
    }
    drop_lock();
}

void quarantine_add(struct record *record, uintptr_t site)
{
    size_t weight = block_bytes(block_of(record));

    take_lock_inline();
    if (RARELY(record->mapping)) {
        weight += record->mapping->len;
        quarantine.mapped += record->mapping->len;
    }
    if (USUALLY(quarantine.oldest))
        quarantine.newest->next = record;
    else
        quarantine.oldest = record;
    quarantine.newest = record;
    quarantine.weight += weight;
    record->next = NULL;
    record->weight = weight;
    record_set_state(record, RECORD_QUARANTINED);
    if (RARELY(record->indexed))
        index_remove(record);
    if (RARELY(quarantine.weight > quarantine_limit()))
        unlock_and_make_room(site);
    else
        drop_lock_inline();
}

size_t quarantine_bytes(void)
{
    return quarantine.weight - quarantine.mapped;
}
