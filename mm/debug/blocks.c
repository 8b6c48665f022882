/* Blocks with records and red zones. */
#include "../policy/damage.h"
#include "../policy/resize.h"
#include "debug.h"

HOT_INLINE void poison_words(void *to, size_t count)
{
    fill_words(to, POISON_WORD, count);
}

/* Everything after the record comes back poisoned. A cached block still is, from its last free. */
OUT_OF_LINE static struct record *alloc_record(size_t size, size_t align, unsigned flags,
                                               uintptr_t site)
{
    size_t list = list_for(round_to_class(units_for(size)));
    struct record *record =
        align <= UNIT && list ? alloc_hit(list, list_item_units(list), 0) : NULL;
    struct request request;

    if (record)
        return record;
    RACY_WRITE(upcalls.add_history, add_history);
    RACY_WRITE(upcalls.flush_quarantine, quarantine_flush);
    if (align <= UNIT) {
        record = alloc_plain(size, flags & KMEM_NO_GROW, site);
    } else {
        request_init(&request, size, align, flags & KMEM_NO_GROW, site);
        request.alignment.skew = RECORD_SPAN;
        record = alloc_slowly(&request);
    }
    if (record) {
        record->seal = 0;
        poison_words(record + 1, (block_usable(block_of(record)) - sizeof *record) / 8);
    }
    return record;
}

/* The user's bytes end as near to the guard page as their alignment lets them. 0 on failure. */
SELDOM static uintptr_t place_guarded(struct record **record, size_t size, size_t align,
                                      uintptr_t site)
{
    size_t padded = ceil_to(greater(size, 1), greater(align, UNIT));
    struct mapping *mapping = mapping_create(padded, KMEM_WRITE | KMEM_GUARD, site);

    *record = mapping ? alloc_record(sizeof **record, UNIT, 0, site) : NULL;
    if (!*record) {
        if (mapping)
            guard_pages_drop(mapping, site);
        return 0;
    }
    fill_bytes((void *)mapping->start, KMEM_POISON, mapping->len);
    (*record)->mapping = mapping;
    mapping->owner = *record;
    return mapping->start + mapping->len - padded;
}

HOT_INLINE void seal_live(struct record *record)
{
    uint64_t seal = record_seal(record);

    record_set_state(record, RECORD_LIVE);
    __atomic_store_n(&record->seal, seal, __ATOMIC_RELEASE);
}

OUT_OF_LINE static void add_to_index(struct record *record)
{
    take_lock();
    index_add(record);
    drop_lock();
}

HOT_INLINE void begin_life(struct record *record, uintptr_t start, size_t size, uintptr_t site)
{
    record->bytes.start = start;
    record->bytes.end = start + size;
    record->marked = record->indexed = false;
    trace_begin(&record->allocated, site);
    seal_live(record);
    if (RARELY(RACY_READ(live_index.kept)))
        add_to_index(record);
}

FLATTENED void *debug_alloc_any(size_t size, size_t align, unsigned flags, size_t *pool,
                                uintptr_t site)
{
    struct record *record = NULL;
    uintptr_t start = 0;

    if (size > KMEM_MAX_SIZE || (!(flags & DEBUG_FOR_MOVE) && debug_should_fail())) {
        note_failure(size, site);
        return NULL;
    }
    if (RARELY(debug_should_guard()) && align <= KMEM_PAGE && !(flags & KMEM_NO_GROW))
        start = place_guarded(&record, size, align, site);
    if (!start) {
        record = alloc_record(RECORD_SPAN + size + RED_ZONE, align, flags, site);
        if (!record)
            return NULL;
        record->mapping = NULL;
        start = (uintptr_t)record + RECORD_SPAN;
    }
    record->pool = pool;
    record->serial = debug_any_switch() ? debug_next_serial() : debug_shared_serial();
    begin_life(record, start, size, site);

    if (pool)
        __atomic_add_fetch(pool, 1, __ATOMIC_RELAXED);
    if (flags & KMEM_ZERO)
        fill_bytes((void *)start, 0, size);
    if (!(flags & DEBUG_FOR_MOVE))
        debug_note('a', record);
    return (void *)start;
}

FLATTENED void *debug_alloc_plain(size_t size, uintptr_t site)
{
    size_t padded = RECORD_SPAN + size + RED_ZONE;
    struct record *record = NULL;

    if (USUALLY(padded > size) && passes_gate(padded) && !debug_any_switch())
        record = alloc_exact_hit(padded);
    if (RARELY(!record))
        return debug_alloc_any(size, UNIT, 0, NULL, site);
    record->mapping = NULL;
    record->pool = NULL;
    record->serial = debug_shared_serial();
    begin_life(record, (uintptr_t)record + RECORD_SPAN, size, site);
    return (char *)record + RECORD_SPAN;
}

SELDOM static struct record *guarded_record(uintptr_t address)
{
    take_lock();
    const struct mapping *mapping = mapping_at(address);
    struct record *record = mapping ? mapping->owner : NULL;

    drop_lock();
    return record;
}

OUT_OF_LINE static bool is_live_elsewhere(const void *payload)
{
    struct live_block live;
    bool found = lock_and_identify(payload, &live) && !live.bare;

    drop_lock();
    return found;
}

HOT_INLINE bool is_live(const void *payload)
{
    return ((uintptr_t)payload % UNIT == 0 && is_surely_small_and_live(payload)) ||
           is_live_elsewhere(payload);
}

SELDOM static bool unback_guarded(struct mapping *mapping)
{
    bool unbacked;

    take_lock();
    unbacked = mapping_unback(mapping);
    drop_lock();
    return unbacked;
}

struct record *debug_record(const void *p)
{
    uintptr_t address = (uintptr_t)p;
    void *payload = (void *)(address - RECORD_SPAN);
    struct record *record = is_live(payload) ? record_in(block_of(payload)) : NULL;

    if (RARELY(!record))
        record = guarded_record(address);
    return record && record->bytes.start == address ? record : NULL;
}

SELDOM static void report_record(enum kmem_misuse kind, const char *detail, const void *p,
                                 const struct record *record, uintptr_t site)
{
    struct kmem_report report;

    report_begin(&report, kind, (uintptr_t)p, detail);
    if (record)
        describe_record(&report, record);
    report_send(&report, site);
}

SELDOM static void report_not_live(const void *p, const struct record *record, uintptr_t site)
{
    if (record)
        report_record(KMEM_DOUBLE_FREE, "it is already free", p, record, site);
    else if (is_live((void *)((uintptr_t)p - RECORD_SPAN)))
        report_record(KMEM_UNDERFLOW, "its record was overwritten", p, NULL, site);
    else if ((record = guarded_record((uintptr_t)p)))
        report_record(KMEM_INVALID_FREE, "not the start of a block", p, record, site);
    else
        take_lock(), unlock_and_refuse(p, HEADER + RECORD_SPAN, site);
}

/* NULL after a report. */
HOT_INLINE struct record *sound_record(const void *p, uintptr_t site)
{
    struct record *record = debug_record(p);
    struct kmem_report report;

    if (RARELY(!record || record_state(record) != RECORD_LIVE)) {
        report_not_live(p, record, site);
        return NULL;
    }
    if (RARELY(!poison_intact(record, true, &report))) {
        report_send(&report, site);
        return NULL;
    }
    return record;
}

size_t debug_size(const void *p, uintptr_t site)
{
    const struct record *record = sound_record(p, site);

    return record ? record_size(record) : NO_SIZE;
}

/* Only one of two CPUs that free the same block succeeds. */
HOT_INLINE bool claim_for_free(struct record *record)
{
    uint32_t live = RECORD_LIVE;

    return USUALLY(__atomic_compare_exchange_n(&record->state, &live, RECORD_CHANGING, false,
                                               __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE));
}

HOT_INLINE void poison_users_bytes(const struct record *record)
{
    poison_words((void *)record->bytes.start, (record_size(record) + 7) / 8);
}

FLATTENED static void free_or_report(void *p, size_t *pool, uintptr_t site)
{
    struct record *record = p ? sound_record(p, site) : NULL;

    if (RARELY(!record))
        return;
    if (RARELY(record->pool != pool)) {
        report_record(KMEM_INVALID_FREE, pool ? "not from this pool" : "it belongs to a pool", p,
                      record, site);
        return;
    }
    if (!claim_for_free(record)) {
        report_not_live(p, record, site);
        return;
    }
    trace_begin(&record->freed, site);
    debug_note('f', record);
    if (pool)
        __atomic_sub_fetch(pool, 1, __ATOMIC_RELAXED);
    if (!record->mapping || !unback_guarded(record->mapping))
        poison_users_bytes(record);
    quarantine_add(record, site);
}

/* Whether `p` is a block of no pool, with no guard page, and unharmed. False says nothing. */
HOT_INLINE bool is_surely_plain_and_sound(const void *p, struct record *record)
{
    return USUALLY((uintptr_t)p % UNIT == 0) && is_surely_small_and_live(record) &&
           USUALLY(block_bytes(block_of(record)) > RECORD_SPAN) &&
           USUALLY(record->bytes.start == (uintptr_t)p) && USUALLY(record_is_sealed(record)) &&
           USUALLY(!((uintptr_t)record->pool | (uintptr_t)record->mapping)) &&
           red_zones_are_poison(record);
}

FLATTENED void debug_free(void *p, size_t *pool, uintptr_t site)
{
    struct record *record = (struct record *)((uintptr_t)p - RECORD_SPAN);

    if (RARELY(pool) || debug_any_switch() || !is_surely_plain_and_sound(p, record) ||
        !claim_for_free(record)) {
        free_or_report(p, pool, site);
        return;
    }
    poison_users_bytes(record);
    trace_begin(&record->freed, site);
    quarantine_add(record, site);
}

bool debug_resize(void *p, size_t size, unsigned ways, uintptr_t site)
{
    struct record *record = debug_record(p);
    size_t old_size = record_size(record);
    uintptr_t poison_from = size < old_size ? (uintptr_t)p + size : record_span(record).end;
    struct live_block live;
    bool done = size <= old_size;

    lock_and_identify(record, &live);
    record_set_state(record, RECORD_CHANGING);
    index_remove(record);
    if (record->mapping)
        drop_lock();
    else
        done = unlock_and_resize(&live, RECORD_SPAN + size + RED_ZONE, ways, site);
    if (done && poison_from < record_span(record).end)
        fill_bytes((void *)poison_from, KMEM_POISON, record_span(record).end - poison_from);

    take_lock();
    record->bytes.end = record->bytes.start + (done ? size : old_size);
    seal_live(record);
    index_add(record);
    drop_lock();
    if (done)
        debug_note('r', record);
    return done;
}

/* The new block takes over the old one's identity. */
void debug_note_move(void *to, void *from)
{
    struct record *heir = debug_record(to), *old = debug_record(from);

    heir->serial = old->serial;
    old->serial = 0;
    debug_note('r', heir);
}
