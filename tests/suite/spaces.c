/* Address spaces. None of this needs a port that can flush. */
#include "test.h"

#define OWN      ((uintptr_t)0x300000000000)
#define OWN_SIZE (2 * KMEM_SPACE_UNIT)
#define SEAM     (OWN + KMEM_SPACE_UNIT) /* a range across it needs two tables at each level */
#define DATA     (KMEM_USER | KMEM_WRITE)
#define COW      KMEM_SPARE_0

static size_t require_tables(void)
{
    REQUIRE(platform_tables(), "kmem's own page tables");
    return kmem_frame_stats().free;
}

static uint64_t frame_in(const struct kmem_tables *space, uintptr_t virt)
{
    uint64_t frame;

    return kmem_page_translate(space, virt, &frame, nullptr) ? KMEM_NO_FRAME : frame;
}

static int share_page(const struct kmem_page *page, void *child)
{
    unsigned flags = (page->flags & ~(unsigned)KMEM_WRITE) | COW;
    int error = kmem_space_replace(nullptr, page->virt, page->phys, page->phys, flags);

    if (!error)
        error = kmem_frame_share(page->phys);
    if (!error && (error = kmem_space_replace(child, page->virt, KMEM_NO_FRAME, page->phys, flags)))
        kmem_frame_free(page->phys);
    return error;
}

static int fork_current(struct kmem_tables *child)
{
    int error = kmem_space_create(child, OWN, OWN_SIZE);

    if (!error && (error = kmem_page_visit(nullptr, OWN, OWN_SIZE, share_page, child)))
        EXPECT(kmem_space_destroy(child) == KMEM_OK);
    return error;
}

/* Writes as a process would, with a copy first if the page is shared. */
static void store(uintptr_t page, uint64_t value)
{
    uint64_t old = 0, frame;
    unsigned flags = 0;

    EXPECT(kmem_page_translate(nullptr, page, &old, &flags) == KMEM_OK);
    EXPECT(platform_faults((void *)page, WRITES) == !!(flags & COW));
    frame = kmem_frame_holders(old) > 1 ? kmem_frame_alloc() : old;
    if (flags & COW)
        EXPECT(!kmem_space_replace(nullptr, page, old, frame, flags ^ (COW | KMEM_WRITE)));
    *(volatile uint64_t *)page = value;
}

TEST(a_space_has_its_own_pages_and_the_kernels)
{
    struct kmem_tables space;
    unsigned flags = 0;
    size_t before;
    char *block;

    require_tables();
    block = MUST(kmalloc(100));
    before = kmem_frame_stats().free;
    CHECK_EQ(kmem_space_create(&space, OWN, OWN_SIZE), KMEM_OK);
    CHECK_EQ(kmem_space_back(&space, SEAM - MIB, 2 * MIB, DATA | KMEM_SPARE_2), KMEM_OK);
    CHECK(!kmem_page_translate(&space, SEAM, nullptr, &flags) &&
          frame_in(nullptr, SEAM) == KMEM_NO_FRAME);
    CHECK_EQ(flags, DATA | KMEM_SPARE_2 | KMEM_COUNTED);
    CHECK_EQ(frame_in(&space, (uintptr_t)block), frame_in(nullptr, (uintptr_t)block));

    kmem_space_switch(&space);
    EXPECT(all_bytes_are((void *)(SEAM - MIB), 2 * MIB, 0));
    set_bytes((void *)(SEAM - MIB), 2 * MIB, 0xee);
    EXPECT(kmem_space_destroy(&space) == KMEM_ERR_BUSY);
    EXPECT(!kmem_space_release(nullptr, SEAM, KMEM_PAGE) && platform_faults((void *)SEAM, READS));
    EXPECT(!kmem_space_back(nullptr, SEAM, KMEM_PAGE, DATA) &&
           all_bytes_are((void *)SEAM, KMEM_PAGE, 0));
    kmem_space_switch(kmem_kernel_tables());

    CHECK(platform_faults((void *)SEAM, READS));
    CHECK_EQ(kmem_space_destroy(&space), KMEM_OK);
    CHECK_EQ(kmem_frame_stats().free, before);
    CHECK_EQ(kmem_space_destroy(&space), KMEM_ERR_BAD_ADDRESS);
    CHECK_EQ(kmem_space_back(&space, OWN, KMEM_PAGE, DATA), KMEM_ERR_BAD_ADDRESS);
    kfree(block);
}

TEST(spaces_refuse_what_is_not_theirs)
{
    const size_t unit = KMEM_SPACE_UNIT;
    struct kmem_tables space;
    uint64_t frame;

    require_tables();
    CHECK_EQ(kmem_space_create(&space, OWN + GIB, unit), KMEM_ERR_UNALIGNED);
    CHECK_EQ(kmem_space_create(&space, OWN, 0), KMEM_ERR_TOO_SMALL);
    CHECK_EQ(kmem_space_create(&space, KMEM_LOWER_HALF - unit, 2 * unit), KMEM_ERR_BAD_ADDRESS);
    CHECK_EQ(kmem_space_create(&space, -unit, unit), KMEM_ERR_BAD_ADDRESS);
    CHECK_EQ(kmem_space_create(&space, OWN, unit), KMEM_OK);

    CHECK_EQ(kmem_space_back(&space, OWN - KMEM_PAGE, 2 * KMEM_PAGE, DATA), KMEM_ERR_BAD_ADDRESS);
    CHECK_EQ(kmem_space_back(&space, OWN + unit, KMEM_PAGE, DATA), KMEM_ERR_BAD_ADDRESS);
    CHECK_EQ(kmem_space_release(&space, OWN, unit + KMEM_PAGE), KMEM_ERR_BAD_ADDRESS);
    CHECK_EQ(kmem_space_back(platform_tables(), OWN, KMEM_PAGE, DATA), KMEM_ERR_BAD_ADDRESS);
    CHECK_EQ(kmem_space_back(&space, OWN, KMEM_PAGE, KMEM_UNCACHED), KMEM_ERR_UNSUPPORTED);
    CHECK_EQ(kmem_space_back(&space, OWN + unit - KMEM_PAGE, KMEM_PAGE, DATA), KMEM_OK);
    CHECK_EQ(kmem_space_back(&space, OWN + unit - MIB, MIB, DATA), KMEM_ERR_OVERLAP);

    CHECK_EQ(kmem_space_back(&space, OWN, KMEM_PAGE, DATA), KMEM_OK);
    frame = frame_in(&space, OWN);
    CHECK_EQ(kmem_space_replace(&space, OWN, KMEM_NO_FRAME, 0, 0), KMEM_ERR_BUSY);
    CHECK_EQ(kmem_space_replace(&space, OWN, frame + KMEM_PAGE, 0, 0), KMEM_ERR_BUSY);
    CHECK_EQ(kmem_space_replace(&space, OWN, frame, 0xb8000, KMEM_COUNTED), KMEM_ERR_BAD_ADDRESS);
    CHECK_EQ(kmem_space_replace(&space, OWN, frame, frame, DATA), KMEM_ERR_UNSUPPORTED);
    CHECK_EQ(frame_in(&space, OWN), frame);
    CHECK_EQ(kmem_space_replace(&space, OWN, frame, 0xb8000, KMEM_UNCACHED), KMEM_OK);
    CHECK_EQ(kmem_frame_holders(frame), 0);
    CHECK_EQ(kmem_space_destroy(&space), KMEM_OK);
}

TEST(a_space_leaves_frames_that_are_not_counted)
{
    struct kmem_tables space;
    uint64_t frame;

    require_tables();
    frame = kmem_frame_alloc();
    CHECK_EQ(kmem_space_create(&space, OWN, OWN_SIZE), KMEM_OK);
    CHECK_EQ(kmem_page_map(&space, OWN, frame, KMEM_PAGE, DATA), KMEM_OK);
    CHECK_EQ(kmem_page_map(&space, SEAM, 0, 2 * KMEM_LARGE_PAGE, KMEM_LARGE), KMEM_OK);
    CHECK_EQ(kmem_space_replace(&space, SEAM, 0, frame, 0), KMEM_ERR_UNALIGNED);
    CHECK(!kmem_space_destroy(&space) && kmem_frame_holders(frame) == 1);
    kmem_frame_free(frame);
}

TEST(a_frame_freed_from_under_a_space_is_reported)
{
    struct kmem_tables space;
    uint64_t frame;

    require_tables();
    CHECK(!kmem_space_create(&space, OWN, OWN_SIZE) && !kmem_space_back(&space, OWN, MIB, DATA));
    frame = frame_in(&space, OWN + KMEM_PAGE);
    kmem_frame_free(frame);
    CHECK_EQ(kmem_space_destroy(&space), KMEM_OK);
    CHECK_EQ(take_report(KMEM_DOUBLE_FREE)->address, frame);
}

static int back_and_fork(struct kmem_tables *parent, struct kmem_tables *child)
{
    size_t before = kmem_frame_stats().free;
    int error = kmem_space_back(parent, SEAM - 3 * KMEM_PAGE, 6 * KMEM_PAGE, DATA);

    if (!error) {
        before = kmem_frame_stats().free;
        kmem_space_switch(parent);
        error = fork_current(child);
        kmem_space_switch(kmem_kernel_tables());
    }
    CHECK(!error || (error == KMEM_ERR_NO_MEMORY && kmem_frame_stats().free == before));
    return error;
}

TEST(spaces_fail_cleanly_at_each_frame)
{
    struct kmem_tables parent, child;
    size_t frames = 0;

    require_tables();
    for (int error = KMEM_ERR_NO_MEMORY; error; frames++) {
        CHECK_LE(frames, 40);
        leave_only(frames * KMEM_PAGE);
        error = kmem_space_create(&parent, OWN, OWN_SIZE);
        if (!error) {
            error = back_and_fork(&parent, &child);
            CHECK(!kmem_space_destroy(&parent) && (error || !kmem_space_destroy(&child)));
        }
        CHECK_EQ(kmem_frame_stats().free, frames);
    }
    CHECK_LE(2 * (1 + 6) + 6, frames);
}

/* ---- Processes that back, release, write and fork at random ---- */

#define PROCESSES 4
#define PAGES     24

static struct process {
    struct kmem_tables space;
    uint64_t word[PAGES]; /* the first of each page, plus 1; 0 if it is not mapped */
} processes[PROCESSES];

static uintptr_t page_address(size_t page)
{
    return SEAM + (page - PAGES / 2) * KMEM_PAGE;
}

static int count_page(const struct kmem_page *page, void *count)
{
    *(size_t *)count += page->size / KMEM_PAGE;
    return 0;
}

static bool matches_model(const struct process *process)
{
    size_t visited = 0, mapped = 0;

    for (size_t page = 0; page < PAGES; page++) {
        if (process->word[page] &&
            *(volatile uint64_t *)page_address(page) != process->word[page] - 1)
            return false;
        mapped += process->word[page] != 0;
    }
    return !kmem_page_visit(nullptr, OWN, OWN_SIZE, count_page, &visited) && visited == mapped;
}

static void model_range(struct process *process, size_t first, size_t count, bool back)
{
    bool occupied = false;

    for (size_t page = first; page < first + count; page++)
        occupied |= process->word[page] != 0;
    if (back)
        EXPECT(kmem_space_back(nullptr, page_address(first), count * KMEM_PAGE, DATA) ==
               (occupied ? KMEM_ERR_OVERLAP : KMEM_OK));
    else
        EXPECT(kmem_space_release(nullptr, page_address(first), count * KMEM_PAGE) == KMEM_OK);
    for (size_t page = first; page < first + count && !(back && occupied); page++)
        process->word[page] = back;
}

static void model_fork(const struct process *parent, struct process *child)
{
    EXPECT(!kmem_space_destroy(&child->space) && !fork_current(&child->space));
    for (size_t page = 0; page < PAGES; page++)
        child->word[page] = opaque_size(parent->word[page]);
}

TEST(spaces_follow_the_model)
{
    size_t before = require_tables();
    uint64_t random = random_start(0);

    set_bytes(processes, sizeof processes, 0);
    for (size_t i = 0; i < PROCESSES; i++)
        CHECK_EQ(kmem_space_create(&processes[i].space, OWN, OWN_SIZE), KMEM_OK);
    for (uint64_t step = 1; step < 1500; step++) {
        struct process *process = &processes[step / 10 % PROCESSES];
        struct process *other = &processes[random_below(&random, PROCESSES)];
        size_t page = random_below(&random, PAGES), choice = random_below(&random, 12);

        if (step % 10 == 0 || step == 1)
            kmem_space_switch(&process->space);
        if (choice < 5) {
            model_range(process, page, 1 + random_below(&random, PAGES - page) / 4, choice > 0);
        } else if (choice == 5 && other != process) {
            model_fork(process, other);
        } else if (process->word[page]) {
            store(page_address(page), step);
            process->word[page] = step + 1;
        }
        EXPECT(matches_model(process));
    }
    kmem_space_switch(kmem_kernel_tables());
    for (size_t i = 0; i < PROCESSES; i++)
        CHECK_EQ(kmem_space_destroy(&processes[i].space), KMEM_OK);
    CHECK_EQ(kmem_frame_stats().free, before);
}
