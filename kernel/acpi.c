/* Just enough of ACPI to list the CPUs. */
#include "apic.h"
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
    uint8_t body[];
};

struct __attribute__((packed)) madt_cpu {
    uint8_t type, length, acpi_id, apic_id;
    uint32_t flags;
};

enum {
    MADT_FIXED_FIELDS = 8,
    MADT_CPU = 0,
    MADT_CPU_ENABLED = 1
};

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
    return NULL;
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

static const struct table *find_table(const struct root_pointer *root, const char *signature)
{
    bool wide = root->revision >= 2 && root->wide_root;
    const struct table *list = table_at(wide ? root->wide_root : root->narrow_root);
    size_t step = wide ? 8 : 4;

    for (size_t at = 0; sizeof *list + at + step <= list->length; at += step) {
        uint64_t phys = 0;

        memcpy(&phys, list->body + at, step);
        if (phys && memcmp(table_at(phys)->signature, signature, 4) == 0)
            return table_at(phys);
    }
    return NULL;
}

size_t acpi_list_cpus(uint32_t *apic_ids, size_t max)
{
    const struct root_pointer *root = find_root();
    const struct table *madt = root ? find_table(root, "APIC") : NULL;
    size_t count = 0;

    for (size_t at = MADT_FIXED_FIELDS; madt && sizeof *madt + at + 2 <= madt->length;) {
        const struct madt_cpu *entry = (const struct madt_cpu *)(madt->body + at);

        if (!entry->length)
            break;
        if (entry->type == MADT_CPU && (entry->flags & MADT_CPU_ENABLED) && count < max)
            apic_ids[count++] = entry->apic_id;
        at += entry->length;
    }
    return count;
}
