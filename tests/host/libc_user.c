/* An ordinary program, for LD_PRELOAD. Usage: PROGRAM family|fork|limit|double-free|overflow */
#include <assert.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile size_t huge = SIZE_MAX - 100;
static void *volatile kept;

static void check_aligned(void *p, size_t align)
{
    assert(p && (uintptr_t)p % align == 0);
    free(p);
}

static void use_the_family(void)
{
    void *p = NULL;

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

static void *churn(void *unused)
{
    for (size_t i = 0;; i++)
        free(memset(malloc(i % 7 ? 100 : i * 4099 % 5000000 + 1), 1, 1));
    return unused;
}

static void fork_among_threads(void)
{
    char *inherited = strdup("parent");
    pthread_t thread;

    for (int i = 0; i < 3; i++)
        pthread_create(&thread, NULL, churn, NULL);
    for (int i = 0; i < 100; i++) {
        int status = 1;

        if (fork() == 0) {
            alarm(20);
            inherited[0] = 'c';
            free(memset(malloc(3000000), 1, 3000000));
            malloc_trim(0);
            _exit(0);
        }
        wait(&status);
        assert(status == 0 && strcmp(inherited, "parent") == 0);
    }
    free(inherited);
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
        ((char *)kept)[24] = 1;
    free(kept); /* NOLINT(clang-analyzer-unix.Malloc) */
    if (strcmp(what, "family") == 0)
        use_the_family();
    if (strcmp(what, "fork") == 0)
        fork_among_threads();
    if (strcmp(what, "limit") == 0)
        count_mebibytes();
    return 0;
}
