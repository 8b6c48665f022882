/* The calls of malloc.h, for LD_PRELOAD. Usage: PROGRAM CASE */
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *__libc_realloc(void *p, size_t size);
void __libc_free(void *p);

static volatile size_t huge = SIZE_MAX - 100;
static void *volatile kept;

static void check_aligned(void *p, size_t align)
{
    assert(p && (uintptr_t)p % align == 0);
    free(p);
}

static void use_the_family(void)
{
    void *p = nullptr;

    assert(posix_memalign(&p, 24, 8) == EINVAL && posix_memalign(&p, 64, huge) == ENOMEM && !p);
    assert(posix_memalign(&p, 256, 8) == 0);
    check_aligned(p, 256);
    check_aligned(aligned_alloc(64, 640), 64);
    check_aligned(memalign(128, 1), 128);
    check_aligned(valloc(1), 4096);
    check_aligned(pvalloc(1), 4096);
    check_aligned(reallocarray(calloc(3, 5), 100, 100), 16);
    errno = 0;
    assert(!malloc(huge) && errno == ENOMEM && !calloc(huge, 2) && !pvalloc(huge));

    kept = malloc(1 << 20);
    assert(malloc_usable_size(kept) >= 1 << 20 && mallinfo2().uordblks >= 1 << 20);
    errno = EBADF;
    free(kept);
    assert(errno == EBADF && malloc_trim(0) == 1 && mallinfo2().arena < 1 << 20);
    malloc_stats();
}

static void *(*function(const char *name))(size_t, size_t)
{
    void *found = dlsym(RTLD_DEFAULT, name);

    assert(found);
    return found;
}

/* Each block must count in the heap that mallinfo describes, and suit the other name of free. */
static void use_other_names(void)
{
    static const char *const names[] = {"__libc_malloc", "__libc_calloc", "__libc_memalign",
                                        "__libc_valloc", "__libc_pvalloc"};

    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        size_t before = mallinfo2().uordblks;

        kept = function(names[i])(4096, 64);
        assert(mallinfo2().uordblks > before);
        kept = __libc_realloc(kept, 100000);
        assert(malloc_usable_size(kept) >= 100000);
        (i % 2 ? free : __libc_free)(kept);
    }
}

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static void tune_and_inspect(void)
{
    assert(mallopt(M_ARENA_MAX, 1) == 1 && mallopt(M_MXFAST, 1000) == 0);
    assert(mallopt(M_TRIM_THRESHOLD, -1) == 1);
    free(malloc(100 << 20));
    assert(mallinfo().fordblks >= 100 << 20);
    assert(mallopt(M_TRIM_THRESHOLD, 1 << 20) == 1 && mallinfo().fordblks < 2 << 20);

    kept = malloc(7 << 20);
    assert(mallinfo().uordblks >= 7 << 20 && (size_t)mallinfo().arena == mallinfo2().arena);
    assert(malloc_info(1, stdout) == EINVAL && malloc_info(0, stdout) == 0);
}

static void count_mebibytes(void)
{
    size_t count = 0;

    while ((kept = malloc(1 << 20)))
        count++;
    printf("%zu\n", count);
}

int main(int argc, char **argv)
{
    const char *what = argc > 1 ? argv[1] : "";

    kept = malloc(24);
    if (strcmp(what, "double-free") == 0)
        free(kept);
    else if (strcmp(what, "overflow") == 0)
        ((char *)kept)[24] = 1; /* NOLINT(*ArrayBound) */
    free(kept);                 /* NOLINT(clang-analyzer-unix.Malloc) */
    if (strcmp(what, "family") == 0)
        use_the_family();
    if (strcmp(what, "names") == 0)
        use_other_names();
    if (strcmp(what, "tune") == 0)
        tune_and_inspect();
    if (strcmp(what, "limit") == 0)
        count_mebibytes();
    return 0;
}
