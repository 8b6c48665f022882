/* Red zones, and the quarantine in which freed blocks wait, poisoned, before they are reused. */
#include "debug.h"

#define MAX_QUARANTINE (4 * MEBI)

static struct {
    struct record *oldest, *newest;
    size_t weight; /* a guarded block also holds on to addresses, or pages */
    size_t bytes;
} quarantine;

struct page_range record_span(const struct record *record)
{
    const struct mapping *mapping = record->mapping;

    if (RARELY(mapping))
        return (struct page_range){mapping->start,
                                   mapping->start + (mapping->hollow ? 0 : mapping->len)};
    return (struct page_range){(uintptr_t)(record + 1), (uintptr_t)block_right(block_of(record))};
}

/* The first byte that is not poison, or 0. `to` is a multiple of 8. */
HOT_INLINE uintptr_t find_unpoisoned(uintptr_t from, uintptr_t to)
{
    const any_word *word = (any_word *)floor_to(from, 8);
    size_t rest = (to - from - 1) / 8;
    uint64_t wrong;

    if (from == to)
        return 0;
    wrong = (*word ^ POISON_WORD) & ~(uint64_t)0 << (from % 8 * 8);
    if (!wrong && rest) {
        word++;
        __asm__("repe scasq" : "+D"(word), "+c"(rest) : "a"(POISON_WORD) : "memory", "cc");
        wrong = *--word ^ POISON_WORD;
    }
    return wrong ? (uintptr_t)word + lowest_bit(wrong) / 8 : 0;
}

SELDOM static void describe_spoiled(struct kmem_report *report, const struct record *record,
                                    uintptr_t address)
{
    if (record_state(record) != RECORD_LIVE)
        report_begin(report, KMEM_USE_AFTER_FREE, address, "written since it was freed");
    else if (address < record->bytes.start)
        report_begin(report, KMEM_UNDERFLOW, address, "written before its start");
    else
        report_begin(report, KMEM_OVERFLOW, address, "written past its end");
    describe_record(report, record);
}

bool poison_intact(const struct record *record, bool live, struct kmem_report *report)
{
    struct page_range span = record_span(record);
    uintptr_t spoiled;

    if (live) {
        spoiled = find_unpoisoned(record->bytes.end, span.end);
        if (!spoiled)
            spoiled = find_unpoisoned(span.start, record->bytes.start);
    } else {
        spoiled = find_unpoisoned(span.start, span.end);
    }
    if (RARELY(spoiled))
        describe_spoiled(report, record, spoiled);
    return !spoiled;
}

HOT_INLINE size_t weight_of(const struct record *record)
{
    return block_bytes(block_of(record)) + (record->mapping ? record->mapping->len : 0);
}

/* Needs the lock. */
HOT_INLINE struct record *take_oldest(void)
{
    struct record *record = quarantine.oldest;

    quarantine.oldest = record->next;
    quarantine.weight -= weight_of(record);
    quarantine.bytes -= block_bytes(block_of(record));
    record_set_state(record, RECORD_RETIRED);
    if (RARELY(record_size(record) > QUICK_MAX_SIZE))
        epitaph_add(record);
    return record;
}

static void retire(struct record *record, uintptr_t site)
{
    struct block *block = block_of(record);
    struct kmem_report report;

    /* The size in the header bounds the search for spoiled bytes, so it goes first. */
    if (RARELY(!block_is(block, BLOCK_USED))) {
        report_pointer(record, HEADER, site);
    } else if (RARELY(!poison_intact(record, false, &report))) {
        block_set_state(block, BLOCK_DAMAGED);
        report_send(&report, site);
    } else {
        if (RARELY(record->mapping))
            mapping_destroy(record->mapping, site);
        if (!free_hit(block))
            free_miss(block, site);
    }
}

static void flush_quarantine(uintptr_t site)
{
    lock_token token = KMEM_LOCK();

    for (size_t most = quarantine.bytes / RECORD_SPAN + 1; most && quarantine.oldest; most--) {
        struct record *record = take_oldest();

        KMEM_UNLOCK(token);
        retire(record, site);
        token = KMEM_LOCK();
    }
    KMEM_UNLOCK(token);
}

/* The newest block stays, however large it is. */
void quarantine_add(struct record *record, uintptr_t site)
{
    lock_token token = KMEM_LOCK();
    size_t limit = lesser(idle.limit / 4, MAX_QUARANTINE);

    RACY_WRITE(idle.flush_quarantine, flush_quarantine);
    if (RARELY(record->indexed))
        index_remove(record);
    record->next = NULL;
    *(quarantine.oldest ? &quarantine.newest->next : &quarantine.oldest) = record;
    quarantine.newest = record;
    quarantine.weight += weight_of(record);
    quarantine.bytes += block_bytes(block_of(record));
    record_set_state(record, RECORD_QUARANTINED);

    while (quarantine.weight > limit && quarantine.oldest &&
           quarantine.oldest != quarantine.newest) {
        struct record *oldest = take_oldest();
        bool more = quarantine.weight > limit;

        KMEM_UNLOCK(token);
        retire(oldest, site);
        if (!more)
            return;
        token = KMEM_LOCK();
    }
    KMEM_UNLOCK(token);
}

size_t quarantine_bytes(void)
{
    return quarantine.bytes;
}
