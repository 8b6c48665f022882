/* A promise runs in a process of its own, once on each supply that it names. */
#ifndef PROMISES_PROMISE_H
#define PROMISES_PROMISE_H

#include "../suite/chain.h"
#include "machine.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

struct promise {
    const char *name;
    unsigned supplies;
    void (*run)(void);
};

#define PROMISE(name, supplies)                                                                    \
    static void name(void);                                                                        \
    static const struct promise promise_##name = {#name, supplies, name};                          \
    static const struct promise *const listed_##name __attribute__((used, section("promises"))) =  \
        &promise_##name;                                                                           \
    static void name(void)

#define CHECK(condition) ((condition) ? (void)0 : fail("%s:%d: %s", __FILE__, __LINE__, #condition))
#define CHECK_LE(a, b)   check_le(a, b, __FILE__, __LINE__, #a " <= " #b)
#define MUST(p)          must(p, __FILE__, __LINE__, #p)
#define NEEDS(condition) ((condition) ? (void)0 : skip())

[[noreturn]] void skip(void);
void check_le(size_t a, size_t b, const char *file, int line, const char *text);
/* Fails on NULL. The compiler cannot see where the result came from. */
void *must(void *p, const char *file, int line, const char *text);

size_t random_below(size_t bound);
/* Each power of two in the range is as likely as any other. */
size_t random_size(size_t least, size_t most);
void shuffle(void **items, size_t count);

/* Makes reports harmless. Each call of take_reports gives how many came since the last. */
void count_reports(void);
size_t take_reports(void);
extern enum kmem_misuse last_report;

#endif
