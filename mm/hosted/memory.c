/*
 * The hooks, over one reservation of private anonymous memory.
 *
 * The heap is opened in large strides and never closed: a hole is only emptied.
 * Closing each would use up the process's count of mappings. kmem_map's pages, in the top
 * eighth, do open and close.
 */
#include "port.h"
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#define OPENING_STRIDE ((size_t)64 << 20)

static char *window, *mappings_start;
static size_t opened, backed, backed_limit;

static int protection(unsigned flags)
{
    return PROT_READ | (flags & KMEM_WRITE ? PROT_WRITE : 0) | (flags & KMEM_EXEC ? PROT_EXEC : 0);
}

static bool hosted_protect(void *addr, size_t len, unsigned flags)
{
    return mprotect(addr, len, protection(flags)) == 0;
}

static bool open_heap_to(const char *end)
{
    size_t had = __atomic_load_n(&opened, __ATOMIC_ACQUIRE), need = (size_t)(end - window);

    while (had < need) {
        size_t wanted = (need + OPENING_STRIDE - 1) / OPENING_STRIDE * OPENING_STRIDE;

        if (end > mappings_start || !hosted_protect(window + had, wanted - had, KMEM_WRITE))
            return false;
        if (__atomic_compare_exchange_n(&opened, &had, wanted, false, __ATOMIC_ACQ_REL,
                                        __ATOMIC_ACQUIRE))
            break;
    }
    return true;
}

static bool hosted_map(void *addr, size_t len, unsigned flags)
{
    char *start = addr;
    bool mapped =
        __atomic_add_fetch(&backed, len, __ATOMIC_RELAXED) <= backed_limit &&
        (start < mappings_start ? open_heap_to(start + len) : hosted_protect(addr, len, flags));

    if (!mapped)
        __atomic_sub_fetch(&backed, len, __ATOMIC_RELAXED);
    return mapped;
}

static bool hosted_unmap(void *addr, size_t len)
{
    int saved_errno = errno; /* free must leave it alone */
    bool unmapped =
        (char *)addr < mappings_start
            ? madvise(addr, len, MADV_DONTNEED) == 0
            : mmap(addr, len, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED,
                   -1, 0) == addr;

    if (unmapped)
        __atomic_sub_fetch(&backed, len, __ATOMIC_RELAXED);
    errno = saved_errno;
    return unmapped;
}

/* Linux moves only what lies in one of its mappings, and an earlier move may have split this one.
 */
static void move_in_pieces(char *from, char *to, size_t len)
{
    size_t half = len / 2 / KMEM_PAGE * KMEM_PAGE;

    if (mremap(from, len, len, MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP, to) == to)
        return;
    if (errno == EFAULT && half) {
        move_in_pieces(from, to, half);
        move_in_pieces(from + half, to + half, len - half);
    } else {
        memcpy(to, from, len);
        if (madvise(from, len, MADV_DONTNEED))
            memset(from, 0, len);
    }
}

static bool hosted_move(void *from, void *to, size_t len)
{
    if (!open_heap_to((char *)to + len))
        return false;
    move_in_pieces(from, to, len);
    return true;
}

__attribute__((noreturn)) static void refuse_to_start(const char *why)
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

void hosted_open_window(void)
{
    struct kmem_hooks hooks = {hosted_map, hosted_unmap, hosted_protect, hosted_move, 0,
                               true,       true};
    const char *limit = getenv("KMEM_LIMIT");
    size_t size = (size_t)1 << 36;
    struct sysinfo machine;
    struct rlimit addresses;

    sysinfo(&machine);
    hooks.memory = (machine.totalram + machine.totalswap) * machine.mem_unit;
    backed_limit = limit && *limit ? parse_limit(limit) : SIZE_MAX;
    if (!backed_limit)
        refuse_to_start("kmem: KMEM_LIMIT must be a whole size above 0, such as 192M or 2G\n");
    if (backed_limit < hooks.memory)
        hooks.memory = backed_limit;

    getrlimit(RLIMIT_AS, &addresses);
    while (size < 8 * hooks.memory)
        size *= 2;
    if (size > addresses.rlim_cur / 4 * 3)
        size = addresses.rlim_cur / 4 * 3 / OPENING_STRIDE * OPENING_STRIDE;
    window = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (window == MAP_FAILED)
        refuse_to_start("kmem: cannot reserve address space; is ulimit -v very low?\n");
    madvise(window, size, MADV_NOHUGEPAGE); /* a huge page would fill the holes in */
    mappings_start = window + size - size / 8 / OPENING_STRIDE * OPENING_STRIDE;
    kmem_init_hooks(window, size, &hooks);
}
