/* As much of the Limine boot protocol as this kernel uses. Yours will have limine.h. */
#ifndef PROTOCOL_H
#define PROTOCOL_H

#include <stdint.h>

/* Limine finds these by scanning the image, and writes its answers into them. */
#define FOR_LIMINE __attribute__((used, aligned(8))) static volatile

#define BASE_REVISION_TAG 0xf9562b2d5c95a6c8, 0x6a7b384944536bdc
#define ANY_REQUEST       0xc7b1dd30df4c8b88, 0x0a82e883a194f07b
#define MEMMAP_REQUEST    ANY_REQUEST, 0x67cf3d9d378a806f, 0xe304acdfc50c3c62
#define HHDM_REQUEST      ANY_REQUEST, 0x48dcf1cb8ad2b852, 0x63984e959a98244b
#define CPUS_REQUEST      ANY_REQUEST, 0x95a67b819a1b857e, 0xa0b61b723b6a73e0

struct base_revision {
    uint64_t tag[2];
    uint64_t unmet; /* the revision wanted; a loader that has it writes 0 */
};

struct memmap_request {
    uint64_t id[4], revision;
    const void *response; /* only kmem looks inside */
};

struct hhdm_request {
    uint64_t id[4], revision;
    const struct {
        uint64_t revision, offset;
    } *response;
};

struct parked_cpu {
    uint32_t acpi_id, apic_id;
    uint64_t reserved;
    void (*start_at)(struct parked_cpu *self); /* an atomic write wakes the CPU */
    uint64_t argument;
};

struct cpu_list {
    uint64_t revision;
    uint32_t flags, boot_apic_id;
    uint64_t count; /* with the boot CPU */
    struct parked_cpu **cpus;
};

struct cpus_request {
    uint64_t id[4], revision;
    const struct cpu_list *response;
    uint64_t flags;
};

#endif
