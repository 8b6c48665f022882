/* Calls at the edges: those that must be refused, and states that plain traffic seldom reaches. */
#include "sim.h"

#define SHARED_PAGES 24
#define WEDGES       24

bool was_crowded;

static void *take_nothing(size_t)
{
    return nullptr;
}

/* Before kmem has been set up. */
void refuse_bad_set_up(void)
{
    struct kmem_source source = {nullptr, nullptr, 0};

    DEMAND(kmem_init_source(&source) == KMEM_ERR_MISSING_HOOK);
    source = (struct kmem_source){take_nothing, nullptr, 100};
    DEMAND(kmem_init_source(&source) == KMEM_ERR_UNALIGNED);
    source.granule = 2 * KMEM_MAX_SIZE;
    DEMAND(kmem_init_source(&source) == KMEM_ERR_TOO_LARGE);
    DEMAND(kmem_init_hooks((void *)WINDOW, sim.window, nullptr) == KMEM_ERR_MISSING_HOOK);
    DEMAND(kmem_init_paging((void *)WINDOW, sim.window) == KMEM_ERR_NOT_READY);
    DEMAND(kmem_brk((void *)WINDOW) == KMEM_ERR_NOT_READY);
}

/* A refusal is no lack of memory, so none of these may reach a shrinker. */
void make_impossible_calls(void)
{
    static struct kmem_shrinker hookless;
    static struct kmem_cpu never_attached;
    volatile size_t huge = KMEM_MAX_SIZE + 1;

    task->refusing++;
    DEMAND(!kmalloc(huge) && !kmem_alloc(16, 16, KMEM_LAZY) && !kmem_map(PAGE, KMEM_USER));
    DEMAND(!kmem_map(0, KMEM_WRITE) && kmem_brk(nullptr) != KMEM_OK);
    DEMAND(kmem_add_shrinker(&hookless) == KMEM_ERR_MISSING_HOOK);
    if (sim.supply != BY_SOURCE)
        DEMAND(!kmalloc(sim.window + MIB));
    if (sim.supply == BY_HOOKS && !sim.zeroed && !sim.can_protect)
        DEMAND(!kmem_map(PAGE, KMEM_READ));
    kmem_cpu_detach(&never_attached);
    task->refusing--;
}

/* Takes nearly all the addresses for a while. What fails meanwhile is excused. */
void crowd_the_window(void (*meanwhile)(void))
{
    void *hogs[12];
    size_t count = 0;

    excuses++;
    was_crowded = true;
    for (size_t len = sim.window / 2; len >= PAGE && count < sizeof hogs / sizeof *hogs; len /= 2)
        if ((hogs[count] = kmem_map(len, KMEM_WRITE | KMEM_LAZY)))
            count++;
    meanwhile();
    while (count)
        DEMAND(kmem_unmap(hogs[--count]) == KMEM_OK);
    kmem_trim();
    injected_failures++;
    excuses--;
}

/* One lazy mapping that all tasks fault on and protect at once. The last to leave unmaps it. */
void share_lazy_pages(void)
{
    static unsigned users;
    static char *shared;
    char *pages;

    if (!users++) {
        pin_hidden(SHARED_PAGES + 2);
        shared = kmem_map(SHARED_PAGES * PAGE, KMEM_WRITE | KMEM_LAZY);
    }
    for (size_t page = 0; shared && page < SHARED_PAGES; page++) {
        reports_expected++;
        if (one_in(8))
            kmem_protect(shared, KMEM_WRITE);
        else if (!is_mapped(shared + page * PAGE, false))
            kmem_page_fault((uintptr_t)(shared + page * PAGE), 0);
        reports_expected--;
    }
    if (--users)
        return;
    pages = shared;
    shared = nullptr;
    DEMAND(!pages || kmem_unmap(pages) == KMEM_OK);
    pin_hidden(-SHARED_PAGES - 2);
}

static void drop(struct object *object)
{
    if (object->kind != NOTHING)
        object_destroy(object);
}

/*
 * Frees two buffers, and between the frees makes a small block that may land in the upper one. It
 * would then fence off a hole that is just too short for the next pair. So unless small blocks are
 * kept from where large ones have been, the window is gone in twenty rounds.
 */
void wear_the_window(void)
{
    static struct object wedges[WEDGES];
    size_t size = sim.ram / 5, wedge_size = spread(PAGE, 3 * PAGE);

    for (size_t i = 0; i < WEDGES; i++, size += 2 * PAGE) {
        struct object lower, upper;

        object_create(&lower, BLOCK, size);
        object_create(&upper, BLOCK, size);
        interrupts_set(false); /* so that its pages stay */
        drop(&upper);
        object_create(&wedges[i], BLOCK, wedge_size);
        interrupts_set(true);
        drop(&lower);
        kmem_trim();
    }
    for (size_t i = 0; i < WEDGES; i++)
        drop(&wedges[i]);
}
