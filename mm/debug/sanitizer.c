/*
 * The runtime for -fsanitize=kernel-address. In place of shadow memory it looks each heap address
 * up in the index of live blocks, which needs no set-up and serves regions as well as the window.
 */
#include "debug.h"

#if KMEM_SANITIZER

#if !KMEM_DEBUG || defined(__SANITIZE_ADDRESS__)
#error "Compile kmem itself with KMEM_DEBUG, and without -fsanitize=kernel-address."
#endif

/* The record of the block, in any state, whose memory this is. */
static const struct record *record_near(uintptr_t address, struct block_row row)
{
    struct block *before, *block = row_locate(row, address, &before);
    const struct record *record = block < row.fence ? record_in(block) : NULL;
    const struct record *previous = before ? record_in(before) : NULL;

    /* From a header to half way through its record is nearer the block before. */
    if (address < (uintptr_t)block + RECORD_SPAN / 2 && previous &&
        block_state(before) == BLOCK_USED)
        return previous;
    return record;
}

/* False if the address is not the heap's to judge. */
SELDOM static bool diagnose_access(struct kmem_report *report, uintptr_t address, bool write)
{
    const struct mapping *mapping = mapping_at(address);
    struct block_row row = row_holding(address);
    const struct record *record = row.first ? record_near(address, row)
                                  : mapping ? mapping->owner
                                            : NULL;

    if (!row.first && !record)
        return false;
    report_begin(report, KMEM_USE_AFTER_FREE, address, write ? "a write" : "a read");
    if (!record)
        describe_epitaph(report);
    else
        describe_record(report, record);
    if (record && record_state(record) == RECORD_LIVE)
        report->kind = address < record->bytes.start ? KMEM_UNDERFLOW : KMEM_OVERFLOW;
    return true;
}

static void check_access(uintptr_t address, size_t size, bool write, uintptr_t site)
{
    const struct extent *live;
    struct kmem_report report;
    bool bad;

    if (!size || !space_may_hold(address))
        return;
    take_lock();
    if (RARELY(!live_index.kept)) {
        RACY_WRITE(live_index.kept, true);
        debug_review_switches();
        index_build();
    }
    live = extent_at(live_index.tree, address);
    bad = (!live || size > live->end - address) &&
          diagnose_access(&report, live ? live->end : address, write);
    drop_lock();
    if (bad)
        report_send(&report, site);
}

#define KMEM_CHECKER(name, parameters, size, write)                                                \
    void name parameters;                                                                          \
    void name parameters                                                                           \
    {                                                                                              \
        check_access((uintptr_t)address, size, write, CALL_SITE);                                  \
    }

#define KMEM_CHECKERS(suffix, parameters, size)                                                    \
    KMEM_CHECKER(__asan_load##suffix##_noabort, parameters, size, false)                           \
    KMEM_CHECKER(__asan_store##suffix##_noabort, parameters, size, true)

KMEM_CHECKERS(1, (void *address), 1)
KMEM_CHECKERS(2, (void *address), 2)
KMEM_CHECKERS(4, (void *address), 4)
KMEM_CHECKERS(8, (void *address), 8)
KMEM_CHECKERS(16, (void *address), 16)
KMEM_CHECKERS(N, (void *address, long size), (size_t)size)

void __asan_handle_no_return(void);

void __asan_handle_no_return(void)
{
}

/* These bracket a C++ file's constructors, to check their order. Globals are not checked here. */
void __asan_before_dynamic_init(const char *module);
void __asan_after_dynamic_init(void);

void __asan_before_dynamic_init(const char *module)
{
    (void)module;
}

void __asan_after_dynamic_init(void)
{
}

#endif
