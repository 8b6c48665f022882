/*
 * The leak scan against a model. Each seed lays out roots, a stack and regions at random in one
 * array, links random objects at random, and expects exactly what the model cannot reach.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define KMEM_CPU_ENTER()      ((uintptr_t)0)
#define KMEM_CPU_LEAVE(token) ((void)(token))
#define KMEM_SINGLE_CPU       1
#define KMEM_LOG(text, len)   ((void)!write(2, text, len))
#define KMEM_SANITIZER        0
#define KMEM_FRAME_POINTERS   1
#undef KMEM_DEBUG
#define KMEM_DEBUG 1
#include "../../mm/kmem.c"

#define PARTS      8 /* of the image: each is variables, a region or the stack */
#define PART_BYTES (64 * KIBI)
#define OBJECTS    150
#define LINKS      3
#define WINDOW     (256 * MEBI)

enum kind {
    BLOCK,
    ALIGNED,
    GUARDED,
    OBJECT,
    CHUNK,
    MAPPING,
    LAZY_MAPPING,
    KINDS
};

/* None of this is in a root. */
static struct object {
    char *start;
    size_t size;
    enum kind kind;
    bool reached;
    size_t link_count, links[LINKS];
} objects[OBJECTS];

static alignas(KMEM_PAGE) char image[PARTS][PART_BYTES];
static bool holds_variables[PARTS];
static struct kmem_pool *pool;
static struct kmem_leaks found;
static size_t held_by_stack;
static uint64_t state;

static size_t below(size_t bound)
{
    state = state * 6364136223846793005 + 1442695040888963407;
    return (state >> 33) % bound;
}

static bool map_pages_here(void *address, size_t len, unsigned)
{
    return !mprotect(address, len, PROT_READ | PROT_WRITE);
}

static bool unmap_pages_here(void *address, size_t len)
{
    return !madvise(address, len, MADV_DONTNEED) && !mprotect(address, len, PROT_NONE);
}

static void ignore(const struct kmem_report *report)
{
    if (report->kind != KMEM_LEAK)
        abort();
}

/* Returns the part that is the stack. Roots are runs of parts, whatever those hold. */
static char *lay_out(void)
{
    size_t stack = below(PARTS);

    for (size_t part = 0; part < PARTS; part++) {
        holds_variables[part] = part != stack && (part == (stack + 1) % PARTS || below(2));
        if (part != stack && !holds_variables[part])
            kmem_add_region(image[part], PART_BYTES);
    }
    for (size_t part = 0, count; part < PARTS; part += count) {
        count = 1 + below(PARTS - part);
        kmem_add_root(image[part], count * PART_BYTES);
    }
    if (below(2))
        kmem_add_stack(image[stack], PART_BYTES);
    return image[stack];
}

static void create(struct object *object)
{
    struct kmem_arena arena = {0, 0, 0, 0};

    object->kind = (enum kind)below(KINDS);
    object->size = object->kind >= MAPPING  ? KMEM_PAGE * (1 + below(3))
                   : object->kind == OBJECT ? 48
                   : below(8)               ? below(200)
                                            : below(50000);
    kmem_guard_blocks(object->kind == GUARDED);
    if (object->kind == OBJECT)
        object->start = kmem_pool_alloc(pool);
    else if (object->kind == CHUNK)
        object->start = kmem_arena_alloc(&arena, object->size);
    else if (object->kind >= MAPPING)
        object->start = kmem_map(object->size, KMEM_WRITE | KMEM_GUARD |
                                                   (object->kind == MAPPING ? 0 : KMEM_LAZY));
    else
        object->start = kmalloc_aligned(object->size, object->kind == ALIGNED ? 256 : 16);
}

/* To its start, its inside, or one past its end. */
static char *pointer_to(size_t index)
{
    const struct object *object = &objects[index];

    return object->start + (below(3) ? below(2) * object->size : below(object->size + 1));
}

/* Each link has a share of the object to itself. */
static void link_up(struct object *object)
{
    size_t share = object->size / sizeof(char *) / LINKS;

    object->link_count = share ? below(LINKS + 1) * below(2) : 0;
    for (size_t i = 0; i < object->link_count; i++) {
        char **slot = (char **)(void *)object->start + i * share + below(share);

        if (object->kind == LAZY_MAPPING)
            kmem_page_fault((uintptr_t)slot, 0);
        *slot = pointer_to(object->links[i] = below(OBJECTS));
    }
}

static void reach(size_t index)
{
    struct object *object = &objects[index];

    if (object->reached)
        return;
    object->reached = true;
    for (size_t i = 0; i < object->link_count; i++)
        reach(object->links[i]);
}

/* A variable at each end of every part, where a stack or a region may be its neighbour. */
static void hold_some(void)
{
    size_t as_root = below(OBJECTS);

    for (size_t end = 0; end < (size_t)2 * PARTS; end++) {
        char **words = (char **)(void *)image[end / 2];
        size_t index = below(OBJECTS);

        if (holds_variables[end / 2]) {
            words[end % 2 * (PART_BYTES / sizeof *words - 1)] = pointer_to(index);
            reach(index);
        }
    }
    if (objects[as_root].size && !kmem_add_root(objects[as_root].start, objects[as_root].size))
        reach(as_root);
    reach(held_by_stack = below(OBJECTS));
}

static void collect_on_the_stack(void)
{
    char *volatile local = pointer_to(held_by_stack);

    if (kmem_collect(&found) || !local)
        abort();
}

/* The new context starts with no register of ours but those that a call preserves. */
static void collect_on(char *stack)
{
    static ucontext_t ours, theirs;

    getcontext(&theirs);
    fill_bytes(theirs.uc_mcontext.gregs, 0, sizeof theirs.uc_mcontext.gregs);
    theirs.uc_stack.ss_sp = stack;
    theirs.uc_stack.ss_size = PART_BYTES;
    theirs.uc_link = &ours;
    makecontext(&theirs, collect_on_the_stack, 0);
    swapcontext(&ours, &theirs);
}

static bool agrees_with_model(void)
{
    size_t lost = 0;

    for (const struct object *object = objects; object < objects + OBJECTS; object++) {
        struct kmem_block block;
        bool live =
            object->kind >= MAPPING ||
            (kmem_find(object->start - (object->kind == GUARDED && !object->size), &block) &&
             block.state == KMEM_USED);

        lost += !object->reached;
        if (object->kind < MAPPING && live != object->reached) {
            printf("an object of kind %d was %s\n", object->kind, live ? "missed" : "freed");
            return false;
        }
    }
    if (found.blocks != lost)
        printf("%zu leaks were found, of %zu\n", found.blocks, lost);
    return found.blocks == lost && kmem_check() == KMEM_OK;
}

static bool try_seed(uint64_t seed)
{
    static const struct kmem_hooks hooks = {
        .map = map_pages_here, .unmap = unmap_pages_here, .zeroed = true};
    void *window =
        mmap(nullptr, WINDOW, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    char *stack;

    state = scramble(seed);
    kmem_set_report_handler(ignore);
    kmem_init_hooks(window, WINDOW, &hooks);
    stack = lay_out();
    pool = kmem_pool_create("nodes", 48, 0, nullptr);
    for (size_t i = 0; i < OBJECTS; i++)
        create(&objects[i]);
    for (size_t i = 0; i < OBJECTS; i++)
        link_up(&objects[i]);
    hold_some();
    collect_on(stack);
    return agrees_with_model();
}

int main(int argc, char **argv)
{
    uint64_t seeds = argc > 1 ? strtoull(argv[1], nullptr, 0) : 100;

    for (uint64_t seed = 1; seed <= seeds; seed++) {
        int status;

        if (!fork())
            exit(!try_seed(seed));
        if (wait(&status) < 0 || status) {
            printf("seed %lu fails, with status %#x\n", seed, status);
            return 1;
        }
    }
    printf("%lu layouts agree\n", seeds);
    return 0;
}
