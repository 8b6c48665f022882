/* The test framework. The same tests run in the kernel and on the host. */
#ifndef TESTS_TEST_H
#define TESTS_TEST_H

#include "chain.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum test_kind {
    TEST_PLAIN,
    TEST_BARE,    /* on the host: starts with kmem not set up, and leaves it as it likes */
    TEST_SCARRING /* damages a block for good, so it runs last and may keep that block's pages */
};

struct test {
    const char *name, *file;
    int line;
    enum test_kind kind;
    void (*run)(void);
};

#define DEFINE_TEST(name, kind)                                                                    \
    static void name(void);                                                                        \
    static const struct test test_##name = {#name, __FILE__, __LINE__, kind, name};                \
    static const struct test *const listed_##name __attribute__((used, section("test_list"))) =    \
        &test_##name;                                                                              \
    static void name(void)

#define TEST(name)          DEFINE_TEST(name, TEST_PLAIN)
#define BARE_TEST(name)     DEFINE_TEST(name, TEST_BARE)
#define SCARRING_TEST(name) DEFINE_TEST(name, TEST_SCARRING)

/* EXPECT fails the test and goes on, so other CPUs and interrupt handlers can use it. */
#define EXPECT(condition) ((condition) ? true : test_fail(__FILE__, __LINE__, #condition))
#define CHECK(condition)  (EXPECT(condition) ? (void)0 : test_leave())
#define CHECK_EQ(a, b)    CHECK_RELATION(a, ==, b)
#define CHECK_LE(a, b)    CHECK_RELATION(a, <=, b)
#define CHECK_RELATION(a, relation, b)                                                             \
    do {                                                                                           \
        uint64_t left_side = (uint64_t)(a), right_side = (uint64_t)(b);                            \
        if (!(left_side relation right_side))                                                      \
            test_fail_values(__FILE__, __LINE__, #a " " #relation " " #b, left_side, right_side);  \
    } while (0)
#define REQUIRE(condition, what) ((condition) ? (void)0 : test_skip("needs " what))

/* Always false. */
bool test_fail(const char *file, int line, const char *condition);
[[noreturn]] void test_fail_values(const char *file, int line, const char *condition, uint64_t left,
                                   uint64_t right);
[[noreturn]] void test_leave(void);
[[noreturn]] void test_skip(const char *why);
__attribute__((format(printf, 1, 2))) void test_print(const char *format, ...);

enum outcome {
    PASSED,
    FAILED,
    SKIPPED
};

/* `filter` is parts of names, with commas between. One that starts with `-` leaves tests out. */
bool tests_run(const char *filter, uint64_t seed);
enum outcome test_run_one(const struct test *test, unsigned number);

/* ---- Reports: any that a test does not take fails it ---- */

/* Checks that there is exactly one, and of this kind. */
const struct kmem_report *take_report(enum kmem_misuse kind);
/* Gives the first few, and how many there were. */
size_t take_reports(const struct kmem_report **reports);

/* ---- Helpers ---- */

/* The same stream for the same seed and `salt`. */
uint64_t random_start(uint64_t salt);
uint64_t random_below(uint64_t *state, uint64_t bound);
/* Up to `max`, with each power of two as likely as any other. */
size_t random_size(uint64_t *state, size_t max);

/* Large blocks get the pattern at both ends and once in each page. */
void pattern_fill(void *p, size_t size, uint64_t key);
/* Checks what lies in the first `kept` bytes of a block that was filled at `size`. */
bool pattern_survives(const void *p, size_t size, size_t kept, uint64_t key);
bool pattern_holds(const void *p, size_t size, uint64_t key);
void set_bytes(void *p, size_t size, uint8_t byte);
bool all_bytes_are(const void *p, size_t size, uint8_t byte);

/* Collects text from a kmem_write_fn. */
void capture_write(const char *text, size_t len, void *unused);
/* What has been collected since the last call. */
const char *capture_take(void);
bool text_contains(const char *text, const char *part);
bool text_begins(const char *text, const char *start);

bool debug_build(void);
/* Whether the port ever lets kmem unmap. */
bool gives_back(void);
/* The same, with so much RAM that blocks of a few MiB lie among small ones, under the break. */
bool shares_the_break(void);
/* Empties every CPU's lists, and gives back what can be. */
void trim_everywhere(void);
/* Headers and the like: what a block takes beyond the size that is asked for. */
size_t block_overhead(void);

/* Fails the test on NULL. Also hides where the pointer came from, as `opaque` does. */
#define MUST(p) must(p, __FILE__, __LINE__, #p)
void *must(void *p, const char *file, int line, const char *expression);

/* Keeps the compiler from rejecting, or optimising away, what a test does on purpose. */
static inline void *opaque(const void *p)
{
    __asm__ volatile("" : "+r"(p) : : "memory");
    return (void *)p;
}

/* Damages a byte, or mends it. */
static inline void flip(void *byte)
{
    *(volatile uint8_t *)opaque(byte) ^= 0x41;
}

static inline size_t opaque_size(size_t n)
{
    return (size_t)opaque((void *)n);
}

/* ---- What each platform supplies ---- */

enum access {
    READS,
    WRITES,
    EXECUTES
};

void platform_write(const char *text, size_t len, void *unused);
enum outcome platform_isolate(const struct test *test, unsigned number);
/* Bytes that could still be mapped. */
size_t platform_free_memory(void);
/* Sets all other memory aside until the test ends. */
void leave_only(size_t bytes);
void restore_memory(void);
/* NULL where kmem does not manage frames. */
const struct kmem_tables *platform_tables(void);
void *platform_physical(uint64_t address);
/* Until the test ends, since other tests leave stale pointers in them. */
void platform_drop_roots(void);
unsigned platform_cpus(void);
void platform_on_all_cpus(void (*work)(unsigned cpu));
/* Lets the CPU that is being waited for get on. */
void platform_relax(void);
/* Touches one byte, without changing it. A fault goes to kmem_page_fault first. */
bool platform_faults(void *address, enum access access);

#endif
