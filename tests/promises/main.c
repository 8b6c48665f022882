/* Usage: promises [PART_OF_A_NAME [SEED]]. Prints a line for each promise and supply. */
#include "promise.h"
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define SKIPPED     77
#define CPU_SECONDS 30 /* so that a hang fails */

extern const struct promise *const __start_promises[], *const __stop_promises[];

bool panic_is_expected;
static uint64_t random_state = 1;

void fail(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    fputs("# ", stdout);
    vprintf(format, args);
    va_end(args);
    puts("");
    exit(1);
}

void panic(void)
{
    if (!panic_is_expected)
        fail("kmem panicked");
    exit(0);
}

void skip(void)
{
    exit(SKIPPED);
}

size_t random_below(size_t bound)
{
    random_state = random_state * 6364136223846793005 + 1442695040888963407;
    return (random_state >> 24) % bound;
}

static int run_apart(const struct promise *promise)
{
    const struct rlimit cpu_time = {CPU_SECONDS, CPU_SECONDS}, no_core = {0, 0};
    int status = -1;

    fflush(stdout);
    if (fork() == 0) {
        setrlimit(RLIMIT_CPU, &cpu_time);
        setrlimit(RLIMIT_CORE, &no_core);
        promise->run();
        exit(0);
    }
    wait(&status);
    return status;
}

static bool is_kept(const struct promise *promise, const char *supply_name)
{
    int status = run_apart(promise);
    bool skipped = WIFEXITED(status) && WEXITSTATUS(status) == SKIPPED;

    if (!status || skipped) {
        printf("%s %s on %s\n", skipped ? "skipped" : "kept", promise->name, supply_name);
        return true;
    }
    printf("BROKEN %s on %s: seed %lu, %s\n", promise->name, supply_name, random_state,
           WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "see above");
    return false;
}

int main(int argc, char **argv)
{
    static const char *const supply_names[] = {"a region", "a source", "hooks", "tables"};
    bool all_kept = true;

    if (argc > 2)
        random_state = strtoull(argv[2], nullptr, 0);
    for (const struct promise *const *each = __start_promises; each < __stop_promises; each++) {
        for (unsigned i = 0; i < COUNT_OF(supply_names); i++) {
            supply = (enum supply)(1U << i);
            if (((*each)->supplies & supply) && (argc < 2 || strstr((*each)->name, argv[1])))
                all_kept &= is_kept(*each, supply_names[i]);
        }
    }
    return !all_kept;
}
