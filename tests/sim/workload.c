/* Phases of random calls. Each has its own sizes and mix, and ends with a look at the footprint. */
#include "sim.h"

#define SLOTS        4096
#define BUFFER_SLOTS 12 /* the first few, for large blocks */
#define MOST_LEASES  40

static struct object objects[SLOTS];
static size_t live_bytes;

static struct {
    size_t slots, small, large, fullness;
    unsigned steps_left, interrupts_left, buffers, frees, changes, oddities, meddling, bursts;
    enum kind favourite;
} phase;

static struct object *claim(struct object *object)
{
    if (object->busy)
        return nullptr;
    object->busy = true;
    return object;
}

static size_t weight(const struct object *object)
{
    return object->kind == NOTHING || object->kind == SHRINKABLE ? 0 : object->size;
}

static enum kind choose_kind(void)
{
    enum kind kind = one_in(2) ? phase.favourite : (enum kind)(BLOCK + below(KINDS - BLOCK));

    if (!one_in(phase.oddities) || (kind == SHRINKABLE && !sim.shrinks))
        return BLOCK;
    return kind;
}

/* A call that fails does much work, so it counts as many steps. */
static void create(struct object *object, size_t size)
{
    object_create(object, choose_kind(), size);
    if (object->kind == NOTHING && host_used() > sim.ram / 2)
        phase.steps_left -= phase.steps_left / 64;
}

static void work_on(struct object *object, size_t size)
{
    bool fits = live_bytes + size <= phase.fullness;

    if (!claim(object))
        return;
    live_bytes -= weight(object);
    if (object->kind == NOTHING && fits)
        create(object, size);
    else if (object->kind != NOTHING && fits && one_in(phase.changes))
        object_change(object,
                      one_in(2) && object->size < phase.large ? object->size * 3 / 2 : size);
    else if (object->kind != NOTHING && one_in(phase.frees))
        object_destroy(object);
    live_bytes += weight(object);
    object->busy = false;
}

static void discard(struct object *object)
{
    if (object->kind != NOTHING && claim(object)) {
        live_bytes -= weight(object);
        object_destroy(object);
        object->busy = false;
    }
}

/* ---- Shrinkers ---- */

static bool shrink(struct kmem_shrinker *, size_t wanted)
{
    size_t freed = 0, most = spread(1, 64);

    DEMAND(wanted && (!task->refusing || task->handler_depth));
    if (task->shrinker_depth++)
        finding("a shrinker was entered again by its own task");
    hook_begins();
    for (struct object *object = objects; object < objects + SLOTS && freed < most; object++) {
        if (object->kind == SHRINKABLE && !object->busy) {
            discard(object);
            freed++;
        }
    }
    hook_ends();
    task->shrinker_depth--;
    return freed;
}

static bool spare_nothing(struct kmem_shrinker *, size_t)
{
    task->hook_depth++;
    sim_point();
    task->hook_depth--;
    return false;
}

static struct kmem_shrinker shrinker = {.shrink = shrink}, miser = {.shrink = spare_nothing};

/* ---- Calls that make no object ---- */

static bool visit(const struct kmem_block *block, void *last)
{
    DEMAND(!holds_the_lock() && block->state != KMEM_DAMAGED);
    DEMAND((uintptr_t)block->address > *(uintptr_t *)last);
    *(uintptr_t *)last = (uintptr_t)block->address;
    return !one_in(300);
}

static void check_heap(void)
{
    task->whole_heap_calls++;
    DEMAND(kmem_check() == KMEM_OK);
    task->whole_heap_calls--;
}

static void work_on_any(void)
{
    if (one_in(phase.buffers))
        work_on(&objects[below(BUFFER_SLOTS)], spread(8 * KIB, phase.large));
    else
        work_on(&objects[BUFFER_SLOTS + below(phase.slots >> below(4))], spread(1, phase.small));
}

static void make_odd_calls(void)
{
    for (int i = 0; i < 20; i++) {
        work_on_any();
        move_the_break(sim.ram / 256);
    }
}

static void meddle(void)
{
    uintptr_t last = 0;
    struct kmem_stats stats;

    switch (below(10)) {
    case 0:
        kmem_trim();
        break;
    case 1:
        stats = kmem_stats();
        DEMAND(stats.in_use <= stats.backed && stats.cached <= stats.backed);
        break;
    case 2:
        kmem_walk(visit, &last);
        break;
    case 3:
        /* Under KMEM_DEBUG it reads records, so their owners must stand still. */
        if (!KMEM_DEBUG && one_in(4))
            check_heap();
        break;
    case 4:
        if (kmem_add_shrinker(&miser) == KMEM_ERR_ALREADY)
            kmem_remove_shrinker(&miser);
        break;
    case 5:
        if (sim.per_cpu && one_in(4))
            replug_this_cpu();
        break;
    case 6:
        make_impossible_calls();
        break;
    case 7:
        if (pages_go_back() && one_in(8) && sim_interrupts_are_on())
            crowd_the_window(make_odd_calls);
        else if (pages_go_back())
            share_lazy_pages();
        break;
    default:
        for (size_t turns = one_in(30) ? 400 : 1; turns; turns--) {
            move_the_break(turns > 1 ? 64 : sim.ram / 256);
            if (turns > 1)
                work_on_any();
        }
    }
}

/* ---- Phases ---- */

/* A row of one size, made or freed together. */
static void burst(void)
{
    size_t first = BUFFER_SLOTS + below(phase.slots), size = spread(1, phase.small);
    bool freeing = one_in(2);

    for (size_t i = first, end = first + spread(4, 400); i < end && i < SLOTS; i++) {
        if (freeing)
            discard(&objects[i]);
        else if (objects[i].kind == NOTHING)
            work_on(&objects[i], size);
        phase.steps_left -= phase.steps_left && i % 4 == 0;
    }
}

void workload_nested(void)
{
    static struct object scratch[MOST_TASKS * 2 * MOST_DEPTH];
    struct object *object = scratch;

    if (phase.slots && !task->hook_depth) {
        /* Handlers that each outlast the time between interrupts would starve the tasks for ever.
         */
        if (phase.interrupts_left && phase.interrupts_left--)
            work_on_any();
        return;
    }
    while (!claim(object))
        object++;
    object_create(object, BLOCK, spread(1, one_in(4) ? 40 * KIB : KIB));
    if (object->kind != NOTHING)
        object_destroy(object);
    object->busy = false;
}

__attribute__((noinline)) static void step(size_t depth)
{
    bool were_on = interrupts_set(!one_in(12));

    __asm__ volatile("" : : "r"(__builtin_alloca(depth)) : "memory");
    if (one_in(phase.meddling))
        meddle();
    else if (one_in(phase.bursts))
        burst();
    else
        work_on_any();
    interrupts_set(were_on);
}

static void run_phase(void)
{
    while (phase.steps_left) {
        phase.steps_left--;
        step(1 + below(1500));
    }
}

static void choose_phase(void)
{
    phase.steps_left = sim.steps;
    phase.interrupts_left = 4 * sim.steps;
    phase.slots = spread(16, SLOTS - BUFFER_SLOTS);
    phase.small = spread(32, 40 * KIB);
    phase.large = spread(32 * KIB, sim.ram / 2);
    phase.fullness = one_in(3) ? 2 * sim.ram : sim.ram / 2;
    phase.buffers = (unsigned)spread(2, 100);
    phase.frees = (unsigned)spread(1, 4);
    phase.changes = (unsigned)spread(1, 20);
    phase.oddities = one_in(4) ? 0 : (unsigned)spread(1, 20);
    phase.meddling = one_in(4) ? 0 : (unsigned)spread(10, 500);
    phase.bursts = one_in(2) ? 0 : (unsigned)spread(10, 300);
    phase.favourite = sim.shrinks && one_in(2) ? SHRINKABLE : (enum kind)(BLOCK + below(KINDS - 1));
}

/* ---- Between phases, with one task and hooks that behave ---- */

static void free_most(void)
{
    size_t spared = one_in(2) ? 0 : spread(2, 100);

    for (struct object *object = objects; object < objects + SLOTS; object++)
        if (object->kind == SHRINKABLE || !one_in(spared))
            discard(object);
}

static void free_shrinkable(void)
{
    for (struct object *object = objects; object < objects + SLOTS; object++)
        if (object->kind == SHRINKABLE)
            discard(object);
}

/* A small, steady load brings idle memory down to its limit, and a trim takes the rest. */
static void judge_footprint(void)
{
    size_t limit = kmem_stats().idle_limit;
    size_t allowed = limit + limit / 4 + 32 * KIB * (sim.cpus + 4);

    free_shrinkable();
    check_heap();
    for (size_t turn = 0; !footprint_is_within(allowed); turn++) {
        struct object object;

        if (turn > 40 * sim.ram / PAGE)
            finding("%zu KiB stay in use, with an idle limit of %zu", host_used() / KIB,
                    limit / KIB);
        object_create(&object, BLOCK, 24);
        if (object.kind != NOTHING)
            object_destroy(&object);
    }
    if (one_in(2))
        return;
    kmem_trim();
    if (!footprint_is_within(0))
        finding("%zu KiB stay in use after a trim", host_used() / KIB);
}

static void trim(void)
{
    kmem_trim();
}

static void free_everything(void)
{
    for (struct object *object = objects; object < objects + SLOTS; object++)
        discard(object);
    objects_stop();
}

static void lower_the_break(void)
{
    for (int i = 0; i < MOST_LEASES; i++) {
        kmem_trim();
        move_the_break(0);
    }
    kmem_trim();
}

static void judge_emptiness(void)
{
    struct kmem_stats stats = kmem_stats();
    bool gives_back = sim.supply == BY_SOURCE ? sim.takes_back : pages_go_back();

    check_heap();
    DEMAND(!kmem_count_live().blocks && !stats.cached);
    if (gives_back && host_used())
        finding("%zu KiB are in use with nothing live", host_used() / KIB);
}

static void start(void)
{
    refuse_bad_set_up();
    host_start();
    kmem_set_idle_limit(sim.idle_limit);
    if (sim.shrinks)
        DEMAND(kmem_add_shrinker(&shrinker) == KMEM_OK);
}

void workload_run(void)
{
    const struct scenario chosen = sim;

    for (unsigned cpu = 0; sim.per_cpu && cpu < sim.cpus; cpu++)
        run_on(cpu, attach_this_cpu);
    run_on(0, start);
    run_on(0, objects_start);
    for (unsigned i = 0; i < sim.phases; i++) {
        sim = chosen;
        choose_phase();
        run_tasks(one_in(3) ? (unsigned)spread(1, sim.tasks) : sim.tasks, run_phase);
        if (one_in(3))
            run_tasks(1, free_most);
        sim.hooks_fail = sim.hooks_allocate = 0;
        if (one_in(2))
            run_on((unsigned)below(sim.cpus), judge_footprint);
    }
    run_on(0, free_everything);
    if (pages_go_back() && one_in(4))
        run_on(0, wear_the_window);
    for (unsigned cpu = 0; cpu < (sim.has_interrupt ? 1 : sim.cpus); cpu++)
        run_on(cpu, trim);
    run_on(0, lower_the_break);
    run_on(0, judge_emptiness);
    if (!paging_run())
        run_on(0, misuse_the_heap);
}
