#include "report.h"
#include "callout.h"

static kmem_report_fn *report_handler;

SELDOM static bool offer_to_handler(const struct kmem_report *report)
{
    kmem_report_fn *handler = __atomic_load_n(&report_handler, __ATOMIC_ACQUIRE);
    struct callout callout;
    bool taken;

    take_lock();
    /* One whose own calls keep failing is passed over in the end. */
    taken = handler && callout_depth() <= KMEM_MAX_NESTING;
    if (taken) {
        callout_begin(&callout);
        handler(report);
        callout_end(&callout);
    }
    drop_lock();
    return taken;
}

/* offer_to_handler, which is linked only with the call that sets one. */
static bool (*offer_report)(const struct kmem_report *report);

kmem_report_fn *kmem_set_report_handler(kmem_report_fn *handler)
{
    RACY_WRITE(offer_report, offer_to_handler);
    return __atomic_exchange_n(&report_handler, handler, __ATOMIC_ACQ_REL);
}

SELDOM void print_trace(const struct text_sink *sink, const char *heading,
                        const struct kmem_trace *trace)
{
    if (trace->pc[0])
        text_print_words(sink, "%s\n", heading);
    for (size_t i = 0; i < KMEM_TRACE_DEPTH && trace->pc[i]; i++) {
        size_t offset = 0;
        const char *name = KMEM_SYMBOL(trace->pc[i], &offset);

        if (name)
            text_print_words(sink, "    #%zu 0x%lx %s+0x%zx\n", i, trace->pc[i], name, offset);
        else
            text_print_words(sink, "    #%zu 0x%lx\n", i, trace->pc[i]);
    }
}

SELDOM void kmem_print_report(const struct kmem_report *report, kmem_write_fn *write, void *context)
{
    static const char kinds[][16] = {"double free",    "invalid free", "overflow", "underflow",
                                     "use after free", "wrong size",   "leak",     "bad access",
                                     "out of memory",  "corruption"};
    struct text_sink sink = {write, context};

    text_print_words(&sink, "%s at 0x%lx", kinds[report->kind], report->address);
    if (report->kind == KMEM_LEAK)
        text_print_words(&sink, ", %zu bytes in %zu %s%s", report->size, report->count,
                         report->noun ? report->noun : "block", report->count == 1 ? "" : "s");
    else if (report->block) /* NOLINT(*uninitialized*): fill_bytes is opaque to the analyser */
        text_print_words(&sink, ", block %p of %zu bytes", report->block, report->size);
    text_print_words(&sink, ": %s\n", report->detail);
    print_trace(&sink, "  found at", &report->here);
    print_trace(&sink, "  allocated at", &report->allocated);
    print_trace(&sink, "  freed at", &report->freed);
}

SELDOM static void write_to_log(const char *text, size_t len, void *context)
{
    (void)context;
    KMEM_LOG(text, len);
}

SELDOM void report_begin(struct kmem_report *report, enum kmem_misuse kind, uintptr_t address,
                         const char *detail)
{
    fill_bytes(report, 0, sizeof *report);
    report->kind = kind;
    report->address = address;
    report->detail = detail;
}

/* Returns whether a handler took it. */
HOT_INLINE bool report_deliver(const struct kmem_report *report)
{
    bool (*offer)(const struct kmem_report *) = RACY_READ(offer_report);

    if (offer && offer(report))
        return true;
    kmem_print_report(report, write_to_log, NULL);
    return false;
}

SELDOM void report_send(struct kmem_report *report, uintptr_t site)
{
    if (!report->here.pc[0])
        trace_capture(&report->here, site);
    if (!report_deliver(report))
        KMEM_PANIC();
}

SELDOM void report_without_panic(struct kmem_report *report)
{
    report_deliver(report);
}

SELDOM void report_without_lock(const struct kmem_report *report, bool fatal)
{
    kmem_report_fn *handler = __atomic_load_n(&report_handler, __ATOMIC_ACQUIRE);

    if (fatal || !handler)
        kmem_print_report(report, write_to_log, NULL);
    if (handler)
        handler(report);
    else
        KMEM_PANIC();
}

SELDOM void report_address(enum kmem_misuse kind, uintptr_t address, const char *detail,
                           uintptr_t site)
{
    struct kmem_report report;

    report_begin(&report, kind, address, detail);
    report_send(&report, site);
}

SELDOM void assertion_failed(const char *function, const char *condition)
{
    struct text_sink log = {write_to_log, NULL};

    text_print_words(&log, "kmem: in %s, this does not hold: %s\n", function, condition);
    KMEM_PANIC();
}
