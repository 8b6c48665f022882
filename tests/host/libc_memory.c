/* What a heap takes from its process: mappings, addresses and resident pages. */
#include "libc_cases.h"
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>

static size_t count_mappings(void)
{
    FILE *maps = must(fopen("/proc/self/maps", "r"));
    size_t lines = 0;

    for (int c; (c = getc(maps)) != EOF;)
        lines += c == '\n';
    fclose(maps);
    return lines;
}

/* `field` is as in /proc/self/status. */
static size_t bytes_of(const char *field)
{
    FILE *status = must(fopen("/proc/self/status", "r"));
    char line[200];

    do
        must(fgets(line, sizeof line, status));
    while (strncmp(line, field, strlen(field)) != 0);
    fclose(status);
    return strtoull(strchr(line, ':') + 1, nullptr, 10) * KIB;
}

static void *pointer_for_each(void)
{
    assert(count && size >= PAGE);
    return must(calloc(count, sizeof(void *)));
}

/* ---- Mappings ---- */

static void check_and_free(unsigned char *buffer, size_t number)
{
    for (size_t len = PAGE; len <= size; len += PAGE)
        /* NOLINTNEXTLINE(*UndefinedBinaryOperatorResult,*ArrayBound): each growth wrote one */
        assert(buffer && buffer[len - 1] == (uint8_t)(len / PAGE + number));
    free(buffer);
}

static void grow_buffers(void)
{
    unsigned char **buffers = pointer_for_each();

    for (size_t len = PAGE; len <= size; len += PAGE)
        for (size_t i = 0; i < count; i++)
            (buffers[i] = must(realloc(buffers[i], len)))[len - 1] = (uint8_t)(len / PAGE + i);
    printf("%zu\n", count_mappings());
    for (size_t i = 0; i < count; i++)
        check_and_free(buffers[i], i);
    free(buffers);
}

/* Each block is moved by realloc, which leaves room after it, and then every other one is freed. */
static void leave_holes(void)
{
    char **blocks = pointer_for_each();
    size_t mappings;

    for (size_t i = 0; i < count; i++)
        *(blocks[i] = must(realloc(must(malloc(100)), size))) = 1;
    for (size_t i = 0; i < count; i += 2)
        free(blocks[i]);
    malloc_trim(0);
    mappings = count_mappings();
    for (size_t i = 0; i < count; i += 2) {
        blocks[i] = must(calloc(1, size));
        assert(blocks[i][0] == 0 && blocks[i][size / 2] == 0);
    }
    for (size_t i = 0; i < count; i++)
        free(blocks[i]);
    free(blocks);
    malloc_trim(0);
    assert(bytes_of("VmSize") < 100 * MIB);
    printf("%zu\n", mappings);
}

/* Each block lies alone, with unused addresses on both sides. */
static void align_widely(void)
{
    char **blocks = pointer_for_each();

    for (size_t i = 0; i < count; i++)
        *(blocks[i] = must(memalign(size, 100))) = 1;
    printf("%zu\n", count_mappings());
    for (size_t i = 0; i < count; i++)
        free(blocks[i]);
    free(blocks);
}

static char *map_near(char *near, ptrdiff_t step)
{
    char *at = near - (uintptr_t)near % PAGE;

    while (mmap(at, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE,
                -1, 0) != at)
        at += step;
    at[0] = at[size - 1] = 'm';
    return at;
}

/* The program's own mappings lie just ahead of small blocks, and of large ones. */
static void map_in_the_way(void)
{
    for (size_t round = 0; round < count; round++) {
        char *small = must(malloc(20000)), *large = must(malloc(100 * MIB)), *blocks[400];
        char *own[] = {map_near(small, MIB), map_near(large, -(ptrdiff_t)MIB)};

        for (size_t i = 0; i < 400; i++)
            blocks[i] = memset(must(malloc(i % 40 ? 20000 : 70 * MIB)), 0, 20000);
        for (size_t i = 0; i < 400; i++)
            free(blocks[i]);
        free(small);
        free(large);
        malloc_trim(0);
        for (size_t i = 0; i < 2; i++)
            assert(own[i][0] == 'm' && own[i][size - 1] == 'm');
    }
}

/* ---- Limits ---- */

/* The program and the heap take turns with most of what is allowed. A later block stays live. */
static void take_turns(void)
{
    void *later[4];

    assert(size >= MIB);
    for (size_t turn = 0; turn < 4; turn++) {
        void *p = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        assert(p != MAP_FAILED && munmap(p, size) == 0);
        p = must(malloc(size));
        later[turn] = must(malloc(size / 50));
        assert(!malloc(size));
        free(p);
    }
    for (size_t turn = 0; turn < 4; turn++)
        free(later[turn]);
}

/* `count` is the resource. */
static void lower_own_limit(void)
{
    free(must(malloc(100)));
    assert(setrlimit((__rlimit_resource_t)count, &(struct rlimit){size / 2 * 3, size / 2 * 3}) ==
           0);
    take_turns();
}

/* Root may lock any amount, so it gives that right up. */
static void lock_all(void)
{
    char *blocks[16];

    assert(getuid() != 0 || setuid(65534) == 0);
    assert(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    for (size_t i = 0; i < 16; i++)
        blocks[i] = memset(must(malloc(100 * KIB)), 1, 100 * KIB);
    for (size_t i = 0; i < 15; i++)
        free(blocks[i]);
    assert(malloc_trim(0) == 1);
    for (size_t i = 0; i < 15; i++) {
        blocks[i] = must(calloc(100, KIB));
        assert(!memchr(blocks[i], 1, 100 * KIB));
    }
    for (size_t i = 0; i < 16; i++)
        free(blocks[i]);
}

/* ---- Resident pages ---- */

static pthread_barrier_t all_idle;

static void *work_then_idle(void *unused)
{
    use_and_free(size);
    pthread_barrier_wait(&all_idle);
    pause();
    return unused;
}

static void idle_threads(void)
{
    size_t before = bytes_of("RssAnon");

    pthread_barrier_init(&all_idle, nullptr, (unsigned)count + 1);
    start_threads(count, work_then_idle);
    pthread_barrier_wait(&all_idle);
    malloc_trim(0);
    printf("%zu\n", (bytes_of("RssAnon") - before) / count);
}

static volatile size_t turns_done;
static volatile sig_atomic_t is_held;

static void *check_own_blocks(void *unused)
{
    for (size_t *blocks[16];; turns_done++) {
        for (size_t i = 0; i < 16; i++)
            *(blocks[i] = must(malloc(24))) = i;
        for (size_t i = 0; i < 16; free(blocks[i++]))
            assert(*blocks[i] == i);
    }
    return unused;
}

static void hold_a_moment(int number)
{
    is_held = number;
    poll(nullptr, 0, 1); /* NOLINT(*signal-handler,cert-sig30-c): POSIX allows it */
}

/* A signal holds a thread wherever it is, often inside a hit, while this one empties its lists. */
static void trim_among_hits(void)
{
    pthread_t thread;

    signal(SIGUSR1, hold_a_moment);
    assert(pthread_create(&thread, nullptr, check_own_blocks, nullptr) == 0);
    for (size_t i = 0; i < count; i++) {
        for (size_t enough = turns_done + 100; turns_done < enough;)
            usleep(10);
        is_held = 0;
        for (pthread_kill(thread, SIGUSR1); !is_held;)
            usleep(10);
        malloc_trim(0);
    }
}

/* From the second round on, the blocks are cut from memory that has been written here and there. */
static void calloc_untouched(void)
{
    char **blocks = pointer_for_each();
    size_t before = bytes_of("RssAnon"), most = before;

    for (size_t round = 0; round < 4; round++) {
        for (size_t i = 0; i < count; i++) {
            char *p = blocks[i] = must(calloc(size, 1));

            assert(!p[0] && !p[size / 2] && !p[size - 1]);
            p[0] = p[size / 2] = p[size - 1] = 1;
        }
        most = bytes_of("RssAnon") > most ? bytes_of("RssAnon") : most;
        for (size_t i = 0; i < count; i++)
            free(blocks[i]);
    }
    free(blocks);
    printf("%zu\n", most - before);
}

int main(int argc, char **argv)
{
    static const struct libc_case cases[] = {
        {"grow", grow_buffers},    {"holes", leave_holes},
        {"aligned", align_widely}, {"in-the-way", map_in_the_way},
        {"turns", take_turns},     {"lower", lower_own_limit},
        {"lock", lock_all},        {"idle", idle_threads},
        {"trim", trim_among_hits}, {"calloc", calloc_untouched},
        {nullptr, nullptr},
    };

    return run_case(cases, argc, argv);
}
