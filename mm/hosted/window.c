/*
 * Choosing the window. Nothing reserves it, since that would count against ulimit -v and be locked
 * by mlockall. It lies where Linux puts nothing unless it is asked to.
 */
#include "memory.h"
#include <ctype.h>
#include <stdio.h>
#include <strings.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#define GIBI ((size_t)1 << 30)
#define TEBI ((size_t)1 << 40)

static const struct place {
    uintptr_t lowest;
    size_t spread, size;
} places[] = {
    {24 * TEBI, 2 * TEBI, 16 * TEBI},   /* mmap works away from this, in each of its layouts */
    {64 * GIBI, 64 * GIBI, 256 * GIBI}, /* ThreadSanitizer allows only low addresses */
    {16 * GIBI, 16 * GIBI, 32 * GIBI},  /* and valgrind only lower ones */
};

[[noreturn]] static void refuse_to_start(const char *why)
{
    hosted_log(why, strlen(why));
    _exit(125);
}

/* As in 192M, 192 MiB or 1g. 0 if it is not a size. */
static size_t parse_limit(const char *text)
{
    static const char prefixes[] = "kmgt";
    char *rest, unit[5] = "", junk;
    size_t size = strtoull(text, &rest, 10), shift = 0;
    const char *suffix = unit;

    if (strchr(text, '-') || sscanf(rest, " %4s %c", unit, &junk) == 2)
        return 0;
    if (*unit && strchr(prefixes, tolower(*unit)))
        shift = 10 * (size_t)(strchr(prefixes, tolower(*suffix++)) - prefixes + 1);
    if (*suffix && strcasecmp(suffix, "b") != 0 && strcasecmp(suffix, "ib") != 0)
        return 0;
    return size <= SIZE_MAX >> shift ? size << shift : 0;
}

static bool page_can_be_had(uintptr_t page)
{
    void *got = mmap((void *)page, KMEM_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (got != MAP_FAILED)
        munmap(got, KMEM_PAGE);
    return got == (void *)page;
}

/* It is as random as the stack's address, so `setarch -R` makes runs repeatable. */
static struct page_range find_window(void)
{
    size_t chance = scramble((uintptr_t)__builtin_frame_address(0) / KMEM_PAGE) >> 20;

    for (const struct place *place = places; place < places + LENGTH_OF(places); place++) {
        uintptr_t start = place->lowest + floor_to(chance % place->spread, 2 * MEBI);

        if (page_can_be_had(start) && page_can_be_had(start + place->size - KMEM_PAGE))
            return range_at(start, place->size);
    }
    refuse_to_start("kmem: cannot find addresses for the heap; is ulimit -v very low?\n");
}

void hosted_open_window(void)
{
    struct kmem_hooks hooks = {hosted_map, hosted_unmap, hosted_protect, nullptr, 0, true, true};
    struct page_range window = find_window();
    const char *limit = getenv("KMEM_LIMIT");
    struct sysinfo machine;

    backed_limit = limit && *limit ? parse_limit(limit) : SIZE_MAX;
    if (!backed_limit)
        refuse_to_start("kmem: KMEM_LIMIT must be a whole size above 0, such as 192M or 2G\n");
    hooks.move = backed_limit < SIZE_MAX ? hosted_move : nullptr;
    hooks.memory = lesser(backed_limit, range_length(window));
    if (sysinfo(&machine) == 0)
        hooks.memory =
            lesser(hooks.memory, (machine.totalram + machine.totalswap) * machine.mem_unit);
    kmem_init_hooks((void *)window.start, range_length(window), &hooks);
}
