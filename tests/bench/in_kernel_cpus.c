/* The share of kmem's instructions that run under its lock. One CPU plays many, in turns. */
#include "cpu.h"
#include "in_kernel.h"
#include "many_cpus_port.h"
#include "text.h"

#define PLAYED_CPUS 64
#define AMPLE       "ample-" /* before a name: with the idle limit that the manual advises */
#define TURN        256      /* operations */

struct tally {
    uint64_t operations, instructions, locked;
};

uint64_t clock_under_lock, lock_marks;

static struct cpu *played[PLAYED_CPUS]; /* the first is the real one */
static void **scratch_blocks;

/* this_cpu() reads the real CPU's `self`. */
static void become(struct cpu *cpu)
{
    __atomic_store_n(&played[0]->self, cpu, __ATOMIC_SEQ_CST);
}

void interrupt_played_cpus(void)
{
    struct cpu *asker = this_cpu();

    for (size_t i = 0; i < PLAYED_CPUS && played[i]; i++) {
        become(played[i]);
        if (played[i] != asker)
            kmem_interrupt();
        become(asker);
    }
}

static void attach_cpus(size_t slots)
{
    scratch_blocks = bench_memory(slots * sizeof *scratch_blocks);
    played[0] = this_cpu();
    for (size_t i = 1; i < PLAYED_CPUS; i++) {
        played[i] = bench_memory(sizeof *played[i]);
        become(played[i]);
        kmem_cpu_attach(&played[i]->lists);
    }
}

/* Of the two marks around each hold of the lock, one mark's length falls inside. */
static void take_turn(size_t cpu, const struct trace *trace, size_t from, size_t to,
                      struct tally *tally)
{
    struct trace idle = *trace;
    uint64_t cost;

    become(played[cpu]);
    clock_under_lock = lock_marks = 0;
    cost = replay_cost(trace, from, to);
    if (!tally)
        return;
    idle.blocks = scratch_blocks;
    tally->operations += to - from;
    tally->instructions += cost - loop_cost(&idle, from, to) - lock_marks * MARK_INSTRUCTIONS;
    tally->locked += clock_under_lock - lock_marks / 2 * MARK_INSTRUCTIONS;
}

static void print_tally(const char *label, const struct tally *tally)
{
    if (!tally->operations)
        return;
    bench_print("%s instructions", label);
    bench_result(tally->instructions, tally->operations);
    bench_print("%s locked", label);
    bench_result(100 * tally->locked, tally->instructions);
}

/* The last turn of a pass also frees what the trace leaves, which is not counted. */
static void take_turn_of_pass(size_t cpu, const struct trace *trace, size_t turn,
                              struct tally *tally)
{
    bool last = (turn + 1) * TURN >= trace->count;

    take_turn(cpu, trace, turn * TURN, last ? trace->count : (turn + 1) * TURN, tally);
    if (last)
        take_turn(cpu, trace, trace->count, trace->count_with_cleanup, nullptr);
}

/* The CPUs start spread over a pass, and all go on until the last has finished its second. */
static void replay_on_each(void)
{
    struct trace trace = module_trace();
    size_t turns = (trace.count + TURN - 1) / TURN;
    void **blocks = bench_memory(PLAYED_CPUS * trace.slots * sizeof *blocks);
    struct tally passes[2] = {};

    attach_cpus(trace.slots);
    for (size_t now = 0; now < 3 * turns; now++) {
        for (size_t cpu = 0; cpu < PLAYED_CPUS && cpu * turns / PLAYED_CPUS <= now; cpu++) {
            size_t turn = now - cpu * turns / PLAYED_CPUS, pass = turn / turns;

            trace.blocks = blocks + cpu * trace.slots;
            take_turn_of_pass(cpu, &trace, turn % turns, pass < 2 ? &passes[pass] : nullptr);
        }
    }
    print_tally("cold", &passes[0]);
    print_tally("warm", &passes[1]);
}

/* Every `stride`th CPU allocates a batch, which the next CPU frees. */
static void pass_blocks_on(size_t stride)
{
    const size_t rounds = 100;
    struct operation *operations = bench_memory(sizeof *operations * 2 * TURN);
    struct trace batch = {.operations = operations, .blocks = bench_memory(TURN * sizeof(void *))};
    struct tally halves[2] = {};
    uint64_t random = 1;

    attach_cpus(TURN);
    for (size_t round = 0; round < rounds; round++) {
        for (size_t cpu = 0; cpu < PLAYED_CPUS; cpu += stride) {
            struct tally *tally = &halves[round >= rounds / 2];

            for (uint16_t i = 0; i < TURN; i++) {
                operations[i] =
                    (struct operation){ALLOCATE, i, 16 + (uint32_t)bench_random(&random, 500)};
                operations[TURN + i] = (struct operation){RELEASE, i, 0};
            }
            take_turn(cpu, &batch, 0, TURN, tally);
            take_turn((cpu + 1) % PLAYED_CPUS, &batch, TURN, (size_t)2 * TURN, tally);
        }
    }
    print_tally("cold", &halves[0]);
    print_tally("warm", &halves[1]);
}

bool bench_many_cpus(const char *name)
{
    if (starts_with(name, AMPLE)) {
        name += sizeof AMPLE - 1;
        kmem_set_idle_limit(4 * MIB * PLAYED_CPUS);
    }
    if (same_word(name, "replay"))
        replay_on_each();
    else if (same_word(name, "ring"))
        pass_blocks_on(1);
    else if (same_word(name, "pairs"))
        pass_blocks_on(2);
    else
        return false;
    become(played[0]);
    return true;
}
