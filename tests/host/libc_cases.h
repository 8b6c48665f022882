/* For ordinary programs that run under LD_PRELOAD. Usage: PROGRAM CASE [NUMBER [NUMBER]] */
#ifndef TESTS_LIBC_CASES_H
#define TESTS_LIBC_CASES_H

#include <assert.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KIB  ((size_t)1 << 10)
#define MIB  ((size_t)1 << 20)
#define PAGE (4 * KIB)

struct libc_case {
    const char *name;
    void (*run)(void);
};

/* The case's two numbers. */
static size_t count, size;

static inline void *must(void *p)
{
    assert(p);
    return p;
}

static inline size_t draw(size_t below)
{
    static thread_local uint64_t state = 1;

    state = state * 6364136223846793005 + 1442695040888963407;
    return (state >> 33) % below;
}

static inline void start_threads(size_t threads, void *(*work)(void *))
{
    pthread_t thread;

    while (threads--)
        assert(pthread_create(&thread, nullptr, work, nullptr) == 0);
}

/* Leaves this thread's lists full of blocks that lie all over its pages. */
static inline void use_and_free(size_t blocks)
{
    void **all = must(calloc(blocks, sizeof *all));

    for (size_t i = 0; i < blocks; i++) {
        size_t bytes = 16 + draw(500);

        all[i] = memset(must(malloc(bytes)), 1, bytes);
    }
    for (size_t left = blocks, i; left; all[i] = all[--left])
        free(all[i = draw(left)]);
    free(all);
}

/* `cases` ends with an empty one. It skips exit's clean-up, since threads may still be running. */
static inline int run_case(const struct libc_case *cases, int argc, char **argv)
{
    count = argc > 2 ? strtoull(argv[2], nullptr, 0) : 0;
    size = argc > 3 ? strtoull(argv[3], nullptr, 0) : 0;
    alarm(60);
    for (; argc > 1 && cases->name; cases++) {
        if (strcmp(cases->name, argv[1]) == 0) {
            cases->run();
            _exit(fflush(stdout) != 0);
        }
    }
    return 2;
}

#endif
