/* Starts the dist files at height 2, as a kernel would, with Linux behind the hooks. */
#include "host_port.h"
#include "host.h"
#include <err.h>
#include <stdio.h>
#include <sys/mman.h>

#define MEMORY ((size_t)16 << 30)
#define WINDOW (4 * MEMORY)

thread_local struct kmem_cpu *port_cpu;

void port_log(const char *text, size_t len)
{
    fwrite(text, 1, len, stderr);
}

/* The whole window is open, and its pages arrive at first touch, as the peers' do. */
static bool map_pages(void *, size_t, unsigned)
{
    return true;
}

static bool unmap_pages(void *addr, size_t len)
{
    return madvise(addr, len, MADV_DONTNEED) == 0;
}

static bool move_pages(void *from, void *to, size_t len)
{
    return mremap(from, len, len, MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP, to) == to;
}

__attribute__((constructor)) static void start_kmem(void)
{
    static const struct kmem_hooks hooks = {.map = map_pages,
                                            .unmap = unmap_pages,
                                            .move = move_pages,
                                            .memory = MEMORY,
                                            .zeroed = true};
    static struct kmem_cpu cpu;
    void *window = bench_memory(WINDOW);
    int error;

    madvise(window, WINDOW, MADV_NOHUGEPAGE);
    error = kmem_init_hooks(window, WINDOW, &hooks);
    if (error)
        errx(1, "%s", kmem_error_message(error));
#ifdef PORT_PER_CPU
    kmem_cpu_attach(&cpu);
#endif
    port_cpu = &cpu;
}
