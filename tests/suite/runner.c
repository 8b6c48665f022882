/* Runs the tests in source order, prints TAP, and checks that each leaves the heap as it was. */
#include "test.h"

#define MAX_REPORTS  8
#define SCAR_ALLOWED (128 * KIB)
#define LIST_SKIPS   "+skips"

enum choice {
    LEAVE_OUT,
    RUN_IF_IT_APPLIES,
    RUN_OR_SAY_WHY
};

extern const struct test *const __start_test_list[], *const __stop_test_list[];

static uint64_t seed;
static bool skip_is_listed; /* if the next test skips */
static struct {
    void *exit[5];
    const char *skipped;
    unsigned failures;
    struct kmem_report reports[MAX_REPORTS];
    size_t report_count;
} current;

void test_print(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    kmem_format(platform_write, nullptr, format, args);
    va_end(args);
}

bool test_fail(const char *file, int line, const char *condition)
{
    if (__atomic_fetch_add(&current.failures, 1, __ATOMIC_RELAXED) < 5)
        test_print("# %s:%d: %s (seed=%lu)\n", file, line, condition, seed);
    return false;
}

void test_fail_values(const char *file, int line, const char *condition, uint64_t left,
                      uint64_t right)
{
    test_fail(file, line, condition);
    test_print("# %ld (0x%lx) against %ld (0x%lx)\n", (long)left, left, (long)right, right);
    test_leave();
}

__attribute__((noinline)) void test_leave(void)
{
    __builtin_longjmp(current.exit, 1);
}

void test_skip(const char *why)
{
    current.skipped = why;
    test_leave();
}

uint64_t random_start(uint64_t salt)
{
    return seed * 0xd1342543de82ef95 + salt * 0x2545f4914f6cdd1d;
}

static void keep_report(const struct kmem_report *report)
{
    size_t slot = __atomic_fetch_add(&current.report_count, 1, __ATOMIC_RELAXED);

    if (slot < MAX_REPORTS)
        current.reports[slot] = *report;
}

size_t take_reports(const struct kmem_report **reports)
{
    *reports = current.reports;
    return __atomic_exchange_n(&current.report_count, 0, __ATOMIC_RELAXED);
}

const struct kmem_report *take_report(enum kmem_misuse kind)
{
    CHECK_EQ(current.report_count, 1);
    CHECK_EQ(current.reports[0].kind, kind);
    current.report_count = 0;
    return &current.reports[0];
}

/* What is taken: frames, or where mappings and their records are kept for reuse, live blocks. */
static size_t memory_taken(void)
{
    trim_everywhere();
    return gives_back() ? -platform_free_memory() : kmem_count_live().bytes;
}

static void run_and_account(const struct test *test)
{
    size_t before = memory_taken(), live = kmem_count_live().blocks;
    int64_t kept;

    test->run();
    restore_memory();
    kept = (int64_t)(memory_taken() - before);
    if (kept > (test->kind == TEST_SCARRING ? (int64_t)SCAR_ALLOWED : 0)) {
        test_fail(test->file, test->line, "it did not give back every frame");
        test_print("# %ld bytes\n", kept);
    }
    CHECK_EQ(kmem_count_live().blocks, live);
    CHECK_EQ(kmem_check(), KMEM_OK);
}

__attribute__((noinline)) static void run_until_it_leaves(const struct test *test)
{
    if (__builtin_setjmp(current.exit))
        return;
    if (test->kind == TEST_BARE)
        test->run();
    else
        run_and_account(test);
}

enum outcome test_run_one(const struct test *test, unsigned number)
{
    kmem_report_fn *outer = kmem_set_report_handler(keep_report);

    current.skipped = nullptr;
    current.failures = 0;
    current.report_count = 0;
    run_until_it_leaves(test);
    restore_memory();
    kmem_guard_blocks(0);
    kmem_set_idle_limit(0);
    for (size_t i = 0; i < current.report_count && i < MAX_REPORTS; i++) {
        test_fail(test->file, test->line, "a report that the test did not expect:");
        kmem_print_report(&current.reports[i], platform_write, nullptr);
    }
    kmem_set_report_handler(outer);

    if (current.failures)
        test_print("not ok %u - %s\n", number, test->name);
    else if (!current.skipped)
        test_print("ok %u - %s\n", number, test->name);
    else if (skip_is_listed)
        test_print("ok %u - %s # SKIP %s\n", number, test->name, current.skipped);
    return current.failures ? FAILED : current.skipped ? SKIPPED : PASSED;
}

static bool name_has(const char *name, const char *part, const char *end)
{
    for (; *name; name++) {
        size_t i = 0;

        while (part + i < end && name[i] && (name[i] | 0x20) == (part[i] | 0x20))
            i++;
        if (part + i == end)
            return true;
    }
    return false;
}

static bool asks_for_skips(const char *part, const char *end)
{
    return end - part == sizeof LIST_SKIPS - 1 && name_has(LIST_SKIPS, part, end);
}

/* Whoever names a test wants to know why it did not run. */
static enum choice choice_for(const struct test *test, const char *filter)
{
    bool names_some = false, names_this = false, lists_skips = false;

    for (const char *end; *filter; filter = end + (*end == ',')) {
        for (end = filter; *end && *end != ',';)
            end++;
        if (*filter == '-') {
            if (name_has(test->name, filter + 1, end))
                return LEAVE_OUT;
        } else if (asks_for_skips(filter, end)) {
            lists_skips = true;
        } else if (end > filter) {
            names_some = true;
            names_this |= name_has(test->name, filter, end);
        }
    }
    if (names_some)
        return names_this ? RUN_OR_SAY_WHY : LEAVE_OUT;
    return lists_skips ? RUN_OR_SAY_WHY : RUN_IF_IT_APPLIES;
}

static bool runs_before(const struct test *a, const struct test *b)
{
    const char *x = a->file, *y = b->file;

    if (a->kind != b->kind)
        return a->kind < b->kind;
    for (; *x && *x == *y; x++)
        y++;
    return *x == *y ? a->line < b->line : *x > *y;
}

static const struct test *test_after(const struct test *previous, const char *filter)
{
    const struct test *next = nullptr;

    for (const struct test *const *each = __start_test_list; each < __stop_test_list; each++)
        if ((!previous || runs_before(previous, *each)) && (!next || runs_before(*each, next)) &&
            choice_for(*each, filter) != LEAVE_OUT)
            next = *each;
    return next;
}

/* Only running a test shows whether it applies, so the plan comes last, as TAP allows. */
bool tests_run(const char *filter, uint64_t chosen_seed)
{
    unsigned listed = 0, unlisted = 0, counts[SKIPPED + 1] = {};

    seed = chosen_seed;
    if (!test_after(nullptr, filter)) {
        test_print("no test's name matches '%s'\n", filter);
        return false;
    }
    test_print("TAP version 13\n");
    for (const struct test *test = nullptr; (test = test_after(test, filter));) {
        enum outcome outcome;

        skip_is_listed = choice_for(test, filter) == RUN_OR_SAY_WHY;
        outcome = platform_isolate(test, listed + 1);
        counts[outcome]++;
        if (outcome == SKIPPED && !skip_is_listed)
            unlisted++;
        else
            listed++;
    }
    test_print("1..%u\n", listed);
    if (unlisted)
        test_print("# %u more need another build or machine: test=%s lists them\n", unlisted,
                   LIST_SKIPS);
    test_print("%u passed, %u failed\n", counts[PASSED], counts[FAILED]);
    return !counts[FAILED];
}
