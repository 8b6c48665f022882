/* What every file of the library uses: linkage, arithmetic, the lock, and bulk memory. */
#ifndef KMEM_BASE_H
#define KMEM_BASE_H

#include "../kmem_port.h"

/* The library is one unit, so nothing internal is exported. Each file also builds alone. */
#ifdef KMEM_ONE_UNIT
#define INTERNAL      static __attribute__((unused))
#define INTERNAL_DATA static
#else
#define INTERNAL extern
#define INTERNAL_DATA
#endif

#define HOT_INLINE       static inline __attribute__((always_inline, unused))
#define OUT_OF_LINE      __attribute__((noinline))
#define FLATTENED        __attribute__((noinline, flatten)) /* with its callees inlined */
#define SELDOM           __attribute__((cold, noinline))
#define OVERLAY          __attribute__((may_alias)) /* a type laid over memory that had another */
#define RARELY(x)        __builtin_expect(!!(x), 0)
#define USUALLY(x)       __builtin_expect(!!(x), 1)
#define LENGTH_OF(array) (sizeof(array) / sizeof((array)[0]))

#define NO_SIZE (~(size_t)0)

#define CONTAINER_OF(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer) - __builtin_offsetof(type, member)))

/* The port's header may have brought in the kernel's own. */
#undef ASSERT
#define ASSERT(condition)                                                                          \
    (KMEM_ASSERTS && RARELY(!(condition)) ? assertion_failed(__func__, #condition) : (void)0)
#define ASSERT_LOCKED() ASSERT(the_lock.held)

/* In a public function: the call site that a report will name. */
#define CALL_SITE ((uintptr_t)__builtin_return_address(0))

/*
 * A word that one CPU writes while another may read it, where either value will do. On x86-64 a
 * plain aligned access does that, and folds into its instruction; ThreadSanitizer must be told.
 */
#if defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define KMEM_EXPLICIT_RACES
#endif
#endif
#if defined(__SANITIZE_THREAD__) || defined(KMEM_EXPLICIT_RACES)
#define RACY_READ(x)     __atomic_load_n(&(x), __ATOMIC_RELAXED)
#define RACY_WRITE(x, v) __atomic_store_n(&(x), v, __ATOMIC_RELAXED)
#else
#define RACY_READ(x)     (x)
#define RACY_WRITE(x, v) ((x) = (v))
#endif

#define KIBI ((size_t)1 << 10)
#define MEBI ((size_t)1 << 20)

typedef uintptr_t lock_token;
typedef uint64_t OVERLAY any_word;

struct page_range {
    uintptr_t start, end;
};

/* With one lock, its holder can leave the token here, and need not carry it about. */
struct lock_state {
    lock_token token;
    bool held; /* kept only under KMEM_ASSERTS */
};

INTERNAL struct lock_state the_lock;

INTERNAL void assertion_failed(const char *function, const char *condition);

HOT_INLINE size_t lesser(size_t a, size_t b)
{
    return a < b ? a : b;
}

HOT_INLINE size_t greater(size_t a, size_t b)
{
    return a > b ? a : b;
}

HOT_INLINE size_t floor_to(size_t n, size_t power_of_two)
{
    return n & ~(power_of_two - 1);
}

HOT_INLINE size_t ceil_to(size_t n, size_t power_of_two)
{
    return floor_to(n + power_of_two - 1, power_of_two);
}

HOT_INLINE bool one_bit_set(size_t n)
{
    return n && !(n & (n - 1));
}

HOT_INLINE unsigned lowest_bit(uint64_t word)
{
    return (unsigned)__builtin_ctzll(word);
}

HOT_INLINE unsigned highest_bit(uint64_t word)
{
    return 63 ^ (unsigned)__builtin_clzll(word);
}

HOT_INLINE uint64_t only_bit(size_t index)
{
    return (uint64_t)1 << (index & 63);
}

/* Every bit of `n` reaches the top bits of the result. */
HOT_INLINE uint64_t scramble(uint64_t n)
{
    return n * 0x9e3779b97f4a7c15;
}

HOT_INLINE void take_lock_inline(void)
{
    lock_token token = KMEM_LOCK();

    the_lock.token = token;
    if (KMEM_ASSERTS)
        the_lock.held = true;
}

HOT_INLINE void drop_lock_inline(void)
{
    lock_token token = the_lock.token;

    ASSERT_LOCKED();
    if (KMEM_ASSERTS)
        the_lock.held = false;
    KMEM_UNLOCK(token);
}

INTERNAL void take_lock(void);
INTERNAL void drop_lock(void);
/* Long jobs go in steps, and let interrupts and other CPUs in between them. */
INTERNAL void let_others_in(void);
/* KMEM_MAY_WAIT(), for the holder of the lock, which it drops meanwhile. */
INTERNAL bool caller_may_wait(void);

HOT_INLINE bool may_flush(void)
{
    return KMEM_CAN_FLUSH && KMEM_MAY_WAIT();
}

/* KMEM_OK if the range is whole pages in one half of the 48-bit address space. */
INTERNAL int check_page_range(uintptr_t start, size_t len);

INTERNAL void copy_bytes(void *to, const void *from, size_t len);
/* Unlike copy_bytes, it lets the ranges overlap. */
INTERNAL void copy_downward(void *to, const void *from, size_t len);
INTERNAL void fill_bytes(void *to, uint8_t byte, size_t len);

/* For poison. All eight bytes of `word` are the same, and words_are needs a count above 0. */
#ifdef KMEM_COPY
HOT_INLINE void fill_words(void *to, uint64_t word, size_t count)
{
    fill_bytes(to, (uint8_t)word, 8 * count);
}

HOT_INLINE bool words_are(const void *at, uint64_t word, size_t count)
{
    uint64_t differences = 0;

    while (count--)
        differences |= ((const any_word *)at)[count] ^ word;
    return !differences;
}
#else
HOT_INLINE void fill_words(void *to, uint64_t word, size_t count)
{
    __asm__ volatile("rep stosq" : "+D"(to), "+c"(count) : "a"(word) : "memory");
}

HOT_INLINE bool words_are(const void *at, uint64_t word, size_t count)
{
    bool equal;

    __asm__("repe scasq" : "+D"(at), "+c"(count), "=@ccz"(equal) : "a"(word) : "memory");
    return equal;
}
#endif

#endif
