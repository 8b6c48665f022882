/* The command line of the host's benchmark program. bench.py drives it. */
#include "host.h"
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

uint64_t bench_clock(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void *bench_memory(size_t size)
{
    void *memory = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (memory == MAP_FAILED)
        err(1, "mmap");
    return memory;
}

void *resident_memory(size_t size)
{
    return memset(bench_memory(size), 0, size);
}

void bench_print(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vprintf(format, args);
    va_end(args);
}

struct trace load_trace(const char *path)
{
    int file = open(path, O_RDONLY);
    struct trace trace;
    struct stat status;
    const char *text;
    size_t len;

    if (file < 0 || fstat(file, &status))
        err(1, "%s", path);
    len = (size_t)status.st_size;
    text = len ? mmap(nullptr, len, PROT_READ, MAP_PRIVATE, file, 0) : "";
    if (text == MAP_FAILED)
        err(1, "%s", path);
    if (!trace_parse(&trace, text, len, bench_memory(trace_workspace(text, len))))
        errx(1, "line %zu: %s", trace.error_line, trace.error);
    memset(trace.blocks, 0, trace.slots * sizeof *trace.blocks);
    return trace;
}

/* This file is exact. The counts in statm and getrusage lag. */
size_t resident_bytes(void)
{
    char text[4096] = "";
    int file = open("/proc/self/smaps_rollup", O_RDONLY);

    if (read(file, text, sizeof text - 1) <= 0)
        err(1, "smaps_rollup");
    close(file);
    return strtoull(strstr(text, "Anonymous:") + strlen("Anonymous:"), nullptr, 10) * KIB;
}

static void *libc_zeroed(size_t size)
{
    return calloc(1, size);
}

static void *libc_aligned(size_t size, size_t align)
{
    void *p = nullptr;

    return posix_memalign(&p, align, size) ? nullptr : p;
}

static void libc_unsized(void *p, size_t)
{
    free(p);
}

static bool run_on_trace(const char *what, const struct trace *trace, const struct allocator *libc)
{
    static const struct allocator kmem = {kmalloc, kfree, krealloc};

    if (strcmp(what, "time") == 0)
        measure_time(trace, libc);
    else if (strcmp(what, "kmalloc") == 0)
        measure_time(trace, &kmem);
    else if (strcmp(what, "space") == 0)
        measure_space(trace, libc);
    else if (strcmp(what, "overlap") == 0)
        measure_overlapping_space(trace, libc);
    else if (strcmp(what, "timeline") == 0)
        measure_timeline(trace);
    else if (strncmp(what, "policy=", 7) == 0)
        measure_policy(trace, (unsigned)strtoul(what + 7, nullptr, 10));
    else if (strcmp(what, "parse") == 0)
        printf("operations\t%zu\npeak live\t%zu\n", trace->count, trace->peak_live);
    else
        return false;
    return true;
}

int main(int argc, char **argv)
{
    static char output[BUFSIZ];
    struct full_allocator libc = {{malloc, free, realloc}, libc_zeroed, libc_aligned, libc_unsized};
    const char *what = argc > 1 ? argv[1] : "", *argument = argc > 2 ? argv[2] : "";
    void *free_sized = dlsym(RTLD_DEFAULT, "free_sized");
    struct trace trace;

    (void)setvbuf(stdout, output, _IOLBF, sizeof output); /* so that printing does not allocate */
    if (free_sized)
        memcpy(&libc.sized_release, &free_sized, sizeof free_sized);
    if (strcmp(what, "common") == 0)
        measure_common_calls(&libc);
    else if (strcmp(what, "own") == 0)
        measure_own_calls();
    else if (strcmp(what, "threads") == 0)
        measure_threads();
    else if (strcmp(what, "kmem") == 0 || strcmp(what, "glibc") == 0)
        measure_experiment(*what == 'k', argument);
    else if (strcmp(what, "pattern") == 0)
        measure_pattern_time(argument);
    else if (strcmp(what, "footprint") == 0)
        measure_pattern_footprint(argument);
    else if (strcmp(what, "soak") == 0)
        return !run_soak(strtoull(argument, nullptr, 10));
    else if (argc != 3 || !(trace = load_trace(argument), run_on_trace(what, &trace, &libc.basic)))
        errx(2, "usage: parse|time|kmalloc|space|overlap|timeline|policy=N TRACE, common, own, "
                "threads, pattern|footprint NAME, kmem|glibc EXPERIMENT, or soak OPERATIONS");
    return 0;
}
