/* Forking while other threads are busy. The first number is how often. */
#include "libc_cases.h"
#include <sys/wait.h>

void early_library_work(void);
void *__libc_realloc(void *p, size_t len);
void _IO_list_lock(void);
void _IO_list_unlock(void);

static thread_local volatile bool realloc_is_slow;
static FILE *long_line;
static pthread_barrier_t all_idle;

static void fork_and_run(void (*in_child)(void))
{
    int status = 1;

    if (fork() == 0) {
        alarm(20);
        in_child();
        _exit(0);
    }
    assert(wait(&status) > 0 && status == 0);
}

static void *use_heap(void *unused)
{
    use_and_free(300);
    free(memset(must(malloc(300000)), 1, 300000));
    free(must(malloc(80 * MIB)));
    malloc_trim(0);
    return unused;
}

/* The new thread gets a vanished one's stack, and so overwrites whatever was on it. */
static void use_heap_on_two_threads(void)
{
    pthread_t thread;

    assert(pthread_create(&thread, nullptr, use_heap, nullptr) == 0);
    use_heap(nullptr);
    pthread_join(thread, nullptr);
    fflush(nullptr);
}

static void fork_often(void)
{
    for (size_t i = 0; i < count; i++)
        fork_and_run(use_heap_on_two_threads);
}

static void *churn(void *unused)
{
    for (size_t i = 0;; i++) {
        free(must(malloc(i % 7 ? 100 : draw(100 * MIB))));
        if (i % 16 == 0)
            use_heap(nullptr);
    }
    return unused;
}

static void among_allocators(void)
{
    start_threads(3, churn);
    fork_often();
}

static void *read_lines(void *unused)
{
    for (;; usleep(1)) {
        char *line = nullptr;
        size_t room = 0;

        assert(fseek(long_line, 0, SEEK_SET) == 0);
        assert(getline(&line, &room, long_line) > 0);
        free(line);
    }
    return unused;
}

static void *flush_streams(void *unused)
{
    for (;; usleep(1))
        fflush(nullptr);
    return unused;
}

static void do_nothing(void)
{
}

static void among_streams(void)
{
    long_line = must(tmpfile());
    fprintf(long_line, "%100000s", "");
    start_threads(1, read_lines);
    start_threads(1, flush_streams);
    for (size_t i = 0; i < count; i++)
        fork_and_run(do_nothing);
}

static void *call_library(void *unused)
{
    for (;; usleep(1))
        early_library_work();
    return unused;
}

static void among_library_calls(void)
{
    start_threads(2, call_library);
    fork_often();
}

void *realloc(void *p, size_t len)
{
    if (realloc_is_slow)
        usleep(100000);
    realloc_is_slow = false;
    return __libc_realloc(p, len);
}

static void *hold_streams(void *unused)
{
    _IO_list_lock();
    usleep(100000);
    _IO_list_unlock();
    return unused;
}

static void *register_handlers(void *unused)
{
    usleep(50000);
    for (realloc_is_slow = true; realloc_is_slow;)
        pthread_atfork(nullptr, nullptr, nullptr);
    return unused;
}

/* While the fork waits for the streams, glibc sets out to grow its list of handlers, locked. */
static void among_registrations(void)
{
    start_threads(1, hold_streams);
    start_threads(1, register_handlers);
    usleep(20000);
    fork_often();
}

static void *work_then_idle(void *unused)
{
    use_and_free(10000);
    pthread_barrier_wait(&all_idle);
    pause();
    return unused;
}

static void expect_little_cached(void)
{
    malloc_trim(0);
    assert(mallinfo2().arena < MIB);
}

static void among_idlers(void)
{
    pthread_barrier_init(&all_idle, nullptr, 9);
    start_threads(8, work_then_idle);
    pthread_barrier_wait(&all_idle);
    assert(mallinfo2().arena > 4 * MIB);
    fork_and_run(expect_little_cached);
}

int main(int argc, char **argv)
{
    static const struct libc_case cases[] = {
        {"allocators", among_allocators}, {"streams", among_streams},
        {"library", among_library_calls}, {"registrations", among_registrations},
        {"idlers", among_idlers},         {nullptr, nullptr},
    };

    return run_case(cases, argc, argv);
}
