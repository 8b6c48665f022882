/* Just enough of ACPI to list the CPUs and find a timer. */
#include "acpi.h"
#include "memory.h"
#include "text.h"

struct __attribute__((packed)) root_pointer {
    char signature[8];
    uint8_t checksum, vendor[6], revision;
    uint32_t narrow_root, length; /* from here on, only since revision 2 */
    uint64_t wide_root;
};

struct __attribute__((packed)) table {
    char signature[4];
    uint32_t length;
    uint8_t rest_of_header[28];
};

struct __attribute__((packed)) madt_entry {
    uint8_t type, length;
    union {
        struct __attribute__((packed)) {
            uint8_t acpi_id, id;
            uint32_t flags;
        } xapic;
        struct __attribute__((packed)) {
            uint16_t reserved;
            uint32_t id, flags;
        } x2apic;
    };
};

enum {
    MADT_FIRST_ENTRY = 44,
    MADT_XAPIC = 0,
    MADT_X2APIC = 9,
    MADT_CPU_ENABLED = 1
};

enum { /* the offsets of fields, and an address space */
    FADT_TIMER_PORT = 76,
    FADT_TIMER_SPACE = 208,
    FADT_TIMER_ADDRESS = 212,
    SPACE_OF_PORTS = 1
};

#define NO_CPU UINT32_MAX

static const struct root_pointer *search_for_root(uint64_t phys, size_t len)
{
    const uint8_t *bytes = memory_reach(phys, len + sizeof(struct root_pointer), KMEM_READ);

    for (size_t at = 0; at < len; at += 16) {
        uint8_t sum = 0;

        if (memcmp(bytes + at, "RSD PTR ", 8) != 0)
            continue;
        for (size_t i = 0; i < offsetof(struct root_pointer, length); i++)
            sum += bytes[at + i];
        if (!sum)
            return (const struct root_pointer *)(bytes + at);
    }
    return nullptr;
}

/* A BIOS leaves it in its extended data area, whose segment is at 0x40e, or in its ROM. */
static const struct root_pointer *find_root(void)
{
    const uint16_t *segment = memory_reach(0x40e, sizeof *segment, KMEM_READ);
    const struct root_pointer *root = boot_info.rsdp;

    if (!root)
        root = search_for_root((uint64_t)*segment << 4, 1024);
    return root ? root : search_for_root(0xe0000, 0x20000);
}

static const struct table *table_at(uint64_t phys)
{
    const struct table *table = memory_reach(phys, sizeof *table, KMEM_READ);

    return memory_reach(phys, table->length, KMEM_READ);
}

/* Gives 0 for a field that the table is too short, and so too old, to have. */
static uint64_t field(const struct table *table, size_t offset, size_t size)
{
    uint64_t value = 0;

    if (offset + size <= table->length)
        memcpy(&value, (const char *)table + offset, size);
    return value;
}

static const struct table *find_table(const char *signature)
{
    const struct root_pointer *root = find_root();

    if (!root)
        return nullptr;

    bool wide = root->revision >= 2 && root->wide_root;
    const struct table *list = table_at(wide ? root->wide_root : root->narrow_root);
    size_t step = wide ? 8 : 4;

    for (size_t at = sizeof *list; at < list->length; at += step) {
        uint64_t phys = field(list, at, step);

        if (phys && memcmp(table_at(phys)->signature, signature, 4) == 0)
            return table_at(phys);
    }
    return nullptr;
}

/* NULL at the end of the table, or at an entry that does not fit in it. */
static const struct madt_entry *entry_at(const struct table *madt, size_t at)
{
    size_t length = field(madt, at + offsetof(struct madt_entry, length), 1);

    if (!length || at + length > madt->length)
        return nullptr;
    return (const struct madt_entry *)((const char *)madt + at);
}

static uint32_t enabled_cpu(const struct madt_entry *entry)
{
    if (entry->type == MADT_XAPIC && entry->xapic.id != UINT8_MAX)
        return entry->xapic.flags & MADT_CPU_ENABLED ? entry->xapic.id : NO_CPU;
    if (entry->type == MADT_X2APIC)
        return entry->x2apic.flags & MADT_CPU_ENABLED ? entry->x2apic.id : NO_CPU;
    return NO_CPU;
}

static bool is_among(uint32_t id, const uint32_t *ids, size_t count)
{
    while (count && ids[count - 1] != id)
        count--;
    return count > 0;
}

/* Some firmware lists a CPU in both kinds of entry. */
size_t acpi_list_cpus(uint32_t *apic_ids, size_t max, uint32_t highest)
{
    const struct table *madt = find_table("APIC");
    const struct madt_entry *entry;
    size_t count = 0;

    for (size_t at = MADT_FIRST_ENTRY; madt && (entry = entry_at(madt, at)); at += entry->length) {
        uint32_t id = enabled_cpu(entry);

        if (id != NO_CPU && id <= highest && count < max && !is_among(id, apic_ids, count))
            apic_ids[count++] = id;
    }
    return count;
}

uint16_t acpi_timer_port(void)
{
    const struct table *fadt = find_table("FACP");

    if (!fadt)
        return 0;
    if (field(fadt, FADT_TIMER_SPACE, 1) == SPACE_OF_PORTS && field(fadt, FADT_TIMER_ADDRESS, 8))
        return (uint16_t)field(fadt, FADT_TIMER_ADDRESS, 8);
    return (uint16_t)field(fadt, FADT_TIMER_PORT, 4);
}
