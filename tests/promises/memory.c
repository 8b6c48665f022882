/* The four supplies. Each fails the promise if kmem breaks its side of the bargain. */
#include "promise.h"
#include <sys/mman.h>

#define MOST_PIECES 16384

enum supply supply;
void (*on_growth)(void), (*on_return)(void);

static size_t ram, used;
static char *window;
static bool *is_mapped; /* for each page of the window */

static struct {
    void *start;
    size_t len;
} pieces[MOST_PIECES];
static size_t piece_count;

void *host_pages(size_t len)
{
    void *pages = mmap(nullptr, len, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    CHECK(pages != MAP_FAILED);
    return pages;
}

void strict_memcpy(void *to, const void *from, size_t len)
{
    CHECK((uintptr_t)to - (uintptr_t)from >= len && (uintptr_t)from - (uintptr_t)to >= len);
    memcpy(to, from, len);
}

static bool take_ram(size_t len)
{
    if (on_growth)
        on_growth();
    if (len > ram - used)
        return false;
    used += len;
    return true;
}

static void return_ram(size_t len)
{
    if (on_return)
        on_return();
    used -= len;
}

/* ---- A source ---- */

static void *take_piece(size_t len)
{
    CHECK(len && len % (source.granule ? source.granule : KMEM_PAGE) == 0);
    if (!take_ram(len))
        return nullptr;
    CHECK(piece_count < MOST_PIECES);
    pieces[piece_count].len = len;
    return pieces[piece_count++].start = host_pages(len);
}

static void give_piece(void *start, size_t len)
{
    size_t i = 0;

    while (i < piece_count && pieces[i].start != start)
        i++;
    CHECK(i < piece_count && pieces[i].len == len);
    pieces[i] = pieces[--piece_count];
    munmap(start, len);
    return_ram(len);
}

struct kmem_source source = {take_piece, give_piece, 0};

/* ---- Hooks ---- */

static void set_mapped(const char *start, size_t len, bool mapped)
{
    size_t offset = (size_t)(start - window);

    CHECK((offset | len) % KMEM_PAGE == 0 && offset < 4 * ram && len <= 4 * ram - offset);
    for (size_t page = offset / KMEM_PAGE; page < (offset + len) / KMEM_PAGE; page++) {
        CHECK(is_mapped[page] != mapped);
        is_mapped[page] = mapped;
    }
}

static bool map_pages(void *start, size_t len, unsigned)
{
    if (!take_ram(len))
        return false;
    set_mapped(start, len, true);
    return true;
}

static bool unmap_pages(void *start, size_t len)
{
    set_mapped(start, len, false);
    return_ram(len);
    return true;
}

static bool move_pages(void *from, void *to, size_t len)
{
    set_mapped(to, len, true);
    memcpy(to, from, len);
    set_mapped(from, len, false);
    return true;
}

struct kmem_hooks hooks = {.map = map_pages, .unmap = unmap_pages, .move = move_pages};

/* ---- Any of them ---- */

static int start_hooks(void)
{
    is_mapped = host_pages(4 * ram / KMEM_PAGE);
    hooks.memory = ram;
    return kmem_init_hooks(window, 4 * ram, &hooks);
}

static int start_tables(void)
{
    const struct kmem_range usable = {2 * MIB, ram, true};
    int error = kmem_init_frames(&usable, 1, (uintptr_t)host_pages(2 * MIB + ram));

    return error ? error : kmem_init_paging(window, 4 * ram);
}

void memory_start(size_t bytes)
{
    ram = bytes;
    window = host_pages(4 * ram);
    if (supply == REGION)
        CHECK(kmem_add_region(window, ram) == KMEM_OK);
    else if (supply == SOURCE)
        CHECK(kmem_init_source(&source) == KMEM_OK);
    else
        CHECK((supply == HOOKS ? start_hooks() : start_tables()) == KMEM_OK);
}

size_t memory_used(void)
{
    struct kmem_frame_stats frames = kmem_frame_stats();

    return supply == TABLES ? (frames.total - frames.free) * KMEM_PAGE : used;
}
