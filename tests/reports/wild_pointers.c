/*
 * kfree on a heap of many regions, between pages that fault. A bad pointer must be reported, and a
 * bare block freed as one, whatever lies before it. The argument names the case.
 */
#include <err.h>
#include <string.h>
#include <sys/mman.h>

#define KMEM_CPU_ENTER()      ((uintptr_t)0)
#define KMEM_CPU_LEAVE(token) ((void)(token))
#define KMEM_SINGLE_CPU       1
#define KMEM_LOG(text, len)   warnx("%.*s", (int)(len), text)
#undef KMEM_DEBUG
#include "../../mm/kmem.c"

#define REGIONS      64
#define REGION_BYTES (4 * KMEM_PAGE)
#define SMALL        200

#define EXPECT(condition) ((condition) ? (void)0 : errx(1, "line %d: %s", __LINE__, #condition))

static char *area;
static char *blocks[REGIONS * REGION_BYTES / SMALL];
static size_t block_count, reports;

static void count_report(const struct kmem_report *)
{
    reports++;
}

static void add_region(char *start, size_t len)
{
    EXPECT(!mprotect(start, ceil_to(len, KMEM_PAGE), PROT_READ | PROT_WRITE));
    EXPECT(!kmem_add_region(start, len));
}

/* Fills the heap, and frees each block once, so that kmem has seen each page. */
static void fill_and_visit(size_t size)
{
    for (block_count = 0; (blocks[block_count] = kmalloc(size));)
        block_count++;
    for (size_t i = 0; i < block_count; i++) {
        kfree(blocks[i]);
        EXPECT(kmalloc(size) == blocks[i]);
    }
}

static void free_all(void)
{
    while (block_count)
        kfree(blocks[--block_count]);
}

/* The last one ends with its area. */
static char *region(size_t index)
{
    return area + AREA_BYTES - (2 * (REGIONS - index) - 1) * REGION_BYTES;
}

static void fill_many_regions(void)
{
    for (size_t i = 0; i < REGIONS; i++)
        add_region(region(i), REGION_BYTES);
    fill_and_visit(SMALL);
}

static void expect_refused(uintptr_t address)
{
    size_t before = reports;

    kfree((void *)address);
    EXPECT(reports == before + 1);
}

static void free_at_edges(void)
{
    fill_many_regions();
    for (size_t i = 0; i < REGIONS; i++)
        for (size_t offset = 0; offset < 2 * UNIT; offset++) {
            expect_refused((uintptr_t)region(i) - UNIT + offset);
            expect_refused((uintptr_t)region(i) + REGION_BYTES - UNIT + offset);
        }
    expect_refused((uintptr_t)area);
}

static void free_with_high_bits_flipped(void)
{
    fill_many_regions();
    for (size_t i = 0; i < block_count; i += 50) {
        EXPECT(can_read_header(blocks[i]));
        for (size_t bit = highest_bit(AREA_BYTES); bit < 64; bit++)
            expect_refused((uintptr_t)blocks[i] ^ only_bit(bit));
    }
}

/* Each region wants the same groups. */
static void free_in_chunks(void)
{
    const size_t size = 4000, regions = 3;

    for (size_t i = 0; i < regions; i++)
        add_region(area + i * AREA_BYTES + KMEM_PAGE, 3 * CHUNK_BYTES + 8 * KMEM_PAGE);
    fill_and_visit(size);
    for (size_t i = 0; i < block_count; i++) {
        uintptr_t address = (uintptr_t)blocks[i], offset = address % AREA_BYTES;

        if (offset < CHUNK_BYTES || offset >= 3 * CHUNK_BYTES)
            continue;
        EXPECT(can_read_header(blocks[i]));
        for (size_t bit = highest_bit(CHUNK_AREA) + 4; bit < 64; bit++)
            expect_refused(address ^ only_bit(bit));
        expect_refused(address - offset + UNIT);
        expect_refused(address - offset + 4 * CHUNK_BYTES - UNIT);
    }
    free_all();
    while ((blocks[block_count] = kmalloc_aligned(8 * KMEM_PAGE, KMEM_PAGE)))
        EXPECT(!can_read_header(blocks[block_count++]));
    EXPECT(block_count > regions);
}

static void expect_freed_as_bare(char *page)
{
    size_t before = bare_cached_bytes();

    block_begin(SMALL_KEY, block_of(page), units_for(SMALL), BLOCK_USED);
    kfree(page);
    EXPECT(bare_cached_bytes() > before && !reports);
}

static void free_after_a_bare_block(void)
{
    size_t pairs = 0;
    void *small;

    fill_many_regions();
    free_all();
    small = kmalloc(SMALL);
    while ((blocks[block_count] = kmalloc_aligned(KMEM_PAGE, KMEM_PAGE)))
        block_count++;
    kfree(small); /* which opens the list that a forged block would go on */
    for (size_t i = 0; i < block_count; i++) {
        const struct extent *before = segment_at((uintptr_t)blocks[i] - 1);

        if (before) /* this page may be cut away just after it has been looked up */
            segment_make_known(before, (uintptr_t)blocks[i] - 1);
        EXPECT(!has_known_header(blocks[i]) && !can_read_header(blocks[i]));
    }
    for (size_t i = block_count; i-- > 1;)
        if (blocks[i] + KMEM_PAGE == blocks[i - 1]) {
            expect_freed_as_bare(blocks[i - 1]);
            pairs++;
        }
    EXPECT(pairs);
}

/* The bytes between the two regions are somebody else's. */
static void free_after_a_gap(void)
{
    char *page = area + 2 * GROUP_BYTES;
    void *volatile given; /* or the compiler takes a new block to equal no other pointer */

    add_region(area, 3 * KMEM_PAGE); /* the span */
    add_region(page - KMEM_PAGE, KMEM_PAGE - 64);
    fill_and_visit(SMALL);
    add_region(page, KMEM_PAGE);
    for (size_t i = 0; i < block_count; i++)
        if (blocks[i] < area + KMEM_PAGE)
            kfree(blocks[i]);
    given = kmalloc_aligned(KMEM_PAGE, KMEM_PAGE);
    EXPECT(given == page);
    for (size_t i = 0; i < block_count; i++)
        if (blocks[i] > area + GROUP_BYTES)
            kfree(blocks[i]);
    expect_freed_as_bare(page);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"edges", free_at_edges},
                 {"bits", free_with_high_bits_flipped},
                 {"chunks", free_in_chunks},
                 {"bare", free_after_a_bare_block},
                 {"gap", free_after_a_gap}};
    void *reserved = mmap(nullptr, 4 * AREA_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    EXPECT(reserved != MAP_FAILED);
    area = (char *)ceil_to((uintptr_t)reserved + 1, AREA_BYTES);
    kmem_set_report_handler(count_report);
    for (size_t i = 0; argc == 2 && i < LENGTH_OF(cases); i++)
        if (!strcmp(argv[1], cases[i].name)) {
            cases[i].run();
            return 0;
        }
    return 2;
}
