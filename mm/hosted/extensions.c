/* glibc's calls that tune and inspect the heap. Left out, they would reach its own, unused one. */
#include <dlfcn.h>
#include <malloc.h>

#define MOST_MXFAST 160

EXPORTED int malloc_trim(size_t)
{
    return kmem_trim() > 0;
}

/* Only the trim threshold means anything to kmem. The rest get the answers that glibc gives. */
EXPORTED int mallopt(int parameter, int value)
{
    if (parameter == M_TRIM_THRESHOLD)
        kmem_set_idle_limit(value < 0 ? SIZE_MAX : greater((size_t)value, 1));
    return parameter != M_MXFAST || (value >= 0 && value <= MOST_MXFAST);
}

static struct mallinfo2 heap_figures(void)
{
    struct kmem_stats stats = kmem_stats();

    return (struct mallinfo2){.arena = stats.backed,
                              .ordblks = stats.free_blocks,
                              .usmblks = stats.peak,
                              .fsmblks = stats.cached,
                              .uordblks = stats.in_use,
                              .fordblks = stats.free + stats.cached};
}

EXPORTED struct mallinfo2 mallinfo2(void)
{
    return heap_figures();
}

/* The figures wrap, as glibc's do. */
EXPORTED struct mallinfo mallinfo(void)
{
    struct mallinfo2 wide = heap_figures();

    return (struct mallinfo){.arena = (int)wide.arena,
                             .ordblks = (int)wide.ordblks,
                             .usmblks = (int)wide.usmblks,
                             .fsmblks = (int)wide.fsmblks,
                             .uordblks = (int)wide.uordblks,
                             .fordblks = (int)wide.fordblks};
}

static void print_xml_totals(FILE *stream, const struct kmem_stats *stats)
{
    fprintf(stream,
            "<total type=\"fast\" count=\"0\" size=\"%zu\"/>\n"
            "<total type=\"rest\" count=\"%zu\" size=\"%zu\"/>\n"
            "<system type=\"current\" size=\"%zu\"/>\n"
            "<system type=\"max\" size=\"%zu\"/>\n"
            "<aspace type=\"total\" size=\"%zu\"/>\n"
            "<aspace type=\"mprotect\" size=\"%zu\"/>\n",
            stats->cached, stats->free_blocks, stats->free, stats->backed, stats->peak,
            stats->backed, stats->backed);
}

/* glibc's format, with one arena. */
EXPORTED int malloc_info(int options, FILE *stream)
{
    struct kmem_stats stats = kmem_stats();

    if (options)
        return EINVAL;
    fputs("<malloc version=\"1\">\n<heap nr=\"0\">\n<sizes>\n</sizes>\n", stream);
    print_xml_totals(stream, &stats);
    fprintf(stream, "</heap>\n<total type=\"mmap\" count=\"0\" size=\"%zu\"/>\n", stats.mapped);
    print_xml_totals(stream, &stats);
    fputs("</malloc>\n", stream);
    return 0;
}

EXPORTED void malloc_stats(void)
{
    kmem_print_stats(write_to_log, nullptr);
}

ALSO_NAMED(mallopt, __libc_mallopt);
ALSO_NAMED(mallinfo, __libc_mallinfo);

typedef int register_fn(void (*prepare)(void), void (*parent)(void), void (*child)(void),
                        void *library);
register_fn __register_atfork;

/* pthread_atfork calls it, perhaps from a constructor that runs before kmem's. See fork.c. */
EXPORTED int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void),
                               void *library)
{
    static register_fn *in_libc;
    int error;

    hosted_start();
    if (!__atomic_load_n(&in_libc, __ATOMIC_RELAXED))
        __atomic_store_n(&in_libc, dlsym(RTLD_NEXT, "__register_atfork"), __ATOMIC_RELAXED);
    pthread_mutex_lock(&registering);
    error = in_libc(prepare, parent, child, library);
    pthread_mutex_unlock(&registering);
    return error;
}
