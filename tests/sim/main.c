/* Usage: simulate FIRST_SEED [COUNT]. One seed alone also prints its scenario. */
#include "sim.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define MOST_FINDINGS 10
#define MOST_SECONDS  30 /* of CPU time: a loop that touches no memory is caught by nothing else */

struct scenario sim;

static uint64_t state;

uint64_t below(uint64_t bound)
{
    uint64_t mixed = state += 0x9e3779b97f4a7c15;

    mixed = (mixed ^ mixed >> 31) * 0xd6e8feb86659fd93;
    mixed = (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93;
    return (uint64_t)((unsigned __int128)mixed * bound >> 64);
}

bool one_in(uint64_t n)
{
    return n && !below(n);
}

size_t spread(size_t least, size_t most)
{
    size_t doublings = 64 - (size_t)__builtin_clzll(most / least | 1);
    size_t from = least << below(doublings), to = from * 2 <= most ? from * 2 - 1 : most;

    return from > to ? most : from + below(to - from + 1);
}

/* The caller may be on a small stack, which printf would overrun. */
void finding(const char *format, ...)
{
    static char text[500];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    dprintf(STDOUT_FILENO, "seed %lu: %s\n", sim.seed, text);
    _exit(1);
}

static unsigned now_and_then(size_t least, size_t most)
{
    return one_in(2) ? 0 : (unsigned)spread(least, most);
}

static void choose_port(void)
{
    sim.cpus = one_in(6) ? 1 : (unsigned)spread(2, one_in(8) ? MOST_CPUS : 12);
    sim.tasks = sim.cpus + (unsigned)spread(1, one_in(8) ? MOST_TASKS - MOST_CPUS : 4);
    sim.single_cpu = sim.cpus == 1 && one_in(2);
    sim.per_cpu = !one_in(4);
    sim.has_interrupt = sim.per_cpu && !one_in(3);
    sim.has_flush = one_in(2);
    sim.has_task_word = one_in(3);
    sim.switches = (unsigned)spread(1, 300);
    sim.interrupts = now_and_then(30, 3000);
}

static void choose_supply(void)
{
    static const enum supply supplies[] = {BY_REGIONS, BY_SOURCE, BY_HOOKS, BY_HOOKS,
                                           BY_HOOKS,   BY_TABLES, BY_TABLES};

    sim.supply = supplies[below(sizeof supplies / sizeof *supplies)];
    sim.ram = spread(MIB / PAGE, (one_in(20) ? 64 : 6) * MIB / PAGE) * PAGE;
    sim.window = sim.ram * (one_in(4) ? 16 : 4);
    sim.granule = one_in(2) ? 0 : PAGE << below(6);
    sim.seed_region = sim.supply != BY_REGIONS && one_in(3) ? spread(4 * KIB, 64 * KIB) : 0;
    sim.idle_limit = one_in(2) ? 0 : spread(16 * KIB, sim.ram);
    sim.takes_back = !one_in(8);
    sim.zeroed = one_in(2);
    sim.readable = one_in(4);
    sim.can_move = !one_in(4);
    sim.can_protect = !one_in(4);
    sim.knows_ram = !one_in(4);
    sim.hooks_fail = one_in(2) ? 0 : now_and_then(3, 300);
    sim.hooks_sleep = now_and_then(1, 30);
    sim.hooks_allocate = now_and_then(1, 30);
}

static void choose_scenario(uint64_t seed)
{
    state = sim.seed = seed;
    state = below(~(uint64_t)0);
    choose_port();
    choose_supply();
    sim.tiny_limits = !one_in(3);
    sim.shrinks = one_in(3);
    sim.forges_headers = one_in(2);
    sim.stack = (sim.hooks_allocate || sim.interrupts || sim.shrinks ? 32 : 6) * KIB << below(2);
    sim.stack *= stack_scale;
    sim.phases = (unsigned)spread(2, 12);
    sim.steps = (unsigned)spread(100, one_in(30) ? 20000 : 1000);
}

static void print_scenario(void)
{
    static const char *const supplies[] = {"regions", "a page source", "hooks", "page tables"};

    printf("%u CPUs, %u tasks, %zu KiB by %s, %u phases of %u steps\n", sim.cpus, sim.tasks,
           sim.ram / KIB, supplies[sim.supply], sim.phases, sim.steps);
#define SHOW(field) printf(#field "=%zu ", (size_t)sim.field)
    SHOW(per_cpu), SHOW(single_cpu), SHOW(has_flush), SHOW(has_interrupt), SHOW(has_task_word);
    SHOW(window), SHOW(granule), SHOW(seed_region), SHOW(idle_limit), SHOW(tiny_limits);
    SHOW(takes_back), SHOW(zeroed), SHOW(readable), SHOW(can_move), SHOW(can_protect);
    SHOW(knows_ram), SHOW(shrinks), SHOW(switches), SHOW(interrupts), SHOW(hooks_fail);
    SHOW(hooks_sleep), SHOW(hooks_allocate), SHOW(forges_headers);
    printf("\n");
    fflush(stdout);
}

static int simulate(uint64_t seed, bool alone)
{
    struct rlimit limit = {MOST_SECONDS, MOST_SECONDS};

    setrlimit(RLIMIT_CPU, &limit);
    choose_scenario(seed);
    if (alone)
        print_scenario();
    mmu_start();
    workload_run();
    if (alone)
        printf("no finding; the next random number is %lx\n", below(~(uint64_t)0));
    return 0;
}

/* kmem can be set up only once, so each seed gets a process. */
static bool passes(uint64_t seed)
{
    int status = 1;

    if (fork() == 0)
        exit(simulate(seed, false));
    wait(&status);
    if (WIFSIGNALED(status))
        dprintf(STDOUT_FILENO, "seed %lu: %s\n", seed, strsignal(WTERMSIG(status)));
    return status == 0;
}

static uint64_t number(const char *text)
{
    char *end;
    uint64_t value = strtoull(text, &end, 10);

    if (*text < '0' || *text > '9' || *end) {
        fprintf(stderr, "usage: simulate FIRST_SEED [COUNT], in decimal\n");
        exit(2);
    }
    return value;
}

int main(int argc, char **argv)
{
    uint64_t first = number(argc > 1 ? argv[1] : ""), done = 0, findings = 0;

    if (argc == 2)
        return simulate(first, true);
    for (; done < number(argv[2]) && findings < MOST_FINDINGS; done++) {
        if (!passes(first + done) && !findings++)
            dprintf(STDOUT_FILENO, "to replay it: %s %lu\n", argv[0], first + done);
    }
    printf("%lu seeds from %lu, %lu with a finding\n", done, first, findings);
    return findings != 0;
}
