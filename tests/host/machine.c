#include "machine.h"
#include "process.h"
#include <sys/mman.h>
#include <unistd.h>

#define RAM_SIZE    (512 * MIB)
#define VIRTUAL     ((uintptr_t)MACHINE_WINDOW)
#define VIRTUAL_END ((uintptr_t)0x310000000000)
#define TLB_ENTRIES 40000 /* under Linux's limit on mappings */

enum {
    PRESENT = 0x01,
    WRITABLE = 0x02,
    LARGE = 0x80
};
enum {
    FAULT_PRESENT = 0x01,
    FAULT_WRITE = 0x02,
    FAULT_FETCH = 0x10
};

struct machine machine;

static int ram_file;
static size_t tlb_fills;

static void forget(uintptr_t start, size_t len)
{
    if (mmap((void *)start, len, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED,
             -1, 0) == MAP_FAILED)
        abort();
}

void machine_flush_locally(uintptr_t start, size_t len)
{
    if (start >= VIRTUAL && start < VIRTUAL_END)
        forget(start, len);
}

void machine_flush(uintptr_t start, size_t len)
{
    if (machine.locked || machine.may_not_wait)
        abort();
    if (machine.on_flush)
        machine.on_flush();
    machine.shootdowns++;
    machine_flush_locally(start, len);
}

void machine_load_root(uint64_t root)
{
    machine.cr3 = root;
    forget(VIRTUAL, VIRTUAL_END - VIRTUAL);
}

static uint64_t frame_of(uint64_t entry)
{
    return entry & 0x000ffffffffff000;
}

/* The entry for the 4 KiB page, or 0. */
static uint64_t walk(uintptr_t address)
{
    uint64_t entry = machine.cr3;

    for (unsigned shift = 39; shift >= 12; shift -= 9) {
        entry = ((uint64_t *)platform_physical(frame_of(entry)))[address >> shift & 511];
        if (!(entry & PRESENT))
            return 0;
        if (shift > 12 && (entry & LARGE))
            return entry + frame_of(address % KMEM_LARGE_PAGE);
    }
    return entry;
}

bool platform_handle_fault(uintptr_t address, uint64_t error_code)
{
    uint64_t entry = machine.ram && address >= VIRTUAL && address < VIRTUAL_END ? walk(address) : 0;
    int allowed = PROT_READ | (entry & WRITABLE ? PROT_WRITE : 0) | (entry >> 63 ? 0 : PROT_EXEC);
    int wanted = error_code & FAULT_WRITE   ? PROT_WRITE
                 : error_code & FAULT_FETCH ? PROT_EXEC
                                            : PROT_READ;

    if (!entry || !(allowed & wanted))
        return kmem_page_fault(address, entry ? FAULT_PRESENT : 0);
    if (++tlb_fills % TLB_ENTRIES == 0)
        forget(VIRTUAL, VIRTUAL_END - VIRTUAL);
    /* NOLINTNEXTLINE(*MmapWriteExec): if the entry says so */
    return mmap((void *)(address - address % KMEM_PAGE), KMEM_PAGE, allowed,
                MAP_SHARED | MAP_FIXED | MAP_POPULATE, ram_file,
                (off_t)frame_of(entry)) != MAP_FAILED;
}

void machine_power_on(void)
{
    static const struct kmem_range map[] = {{0, 0x9fc00, true}, {MIB, RAM_SIZE - MIB, true}};

    ram_file = memfd_create("ram", 0);
    if (ftruncate(ram_file, RAM_SIZE))
        abort();
    machine.ram = mmap(nullptr, RAM_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, ram_file, 0);
    forget(VIRTUAL, VIRTUAL_END - VIRTUAL);
    if (kmem_init_frames(map, COUNT_OF(map), (uintptr_t)machine.ram) ||
        kmem_tables_create(&machine.tables, KMEM_NO_LIMIT))
        abort();
    machine.cr3 = machine.tables.root;
    machine.pat = 0x0007040600070406; /* as after reset */
}

void platform_start(void)
{
    machine_power_on();
    if (kmem_init_paging(MACHINE_WINDOW, MACHINE_WINDOW_SIZE))
        abort();
}

size_t platform_free_memory(void)
{
    return kmem_frame_stats().free * KMEM_PAGE;
}

const struct kmem_tables *platform_tables(void)
{
    return &machine.tables;
}

void *platform_physical(uint64_t address)
{
    return machine.ram + address;
}

unsigned platform_cpus(void)
{
    return 1;
}

void platform_on_all_cpus(void (*work)(unsigned cpu))
{
    work(0);
}

void platform_relax(void)
{
    abort(); /* there is nobody to wait for */
}
