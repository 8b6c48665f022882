/* A driver for QEMU's edu device: it maps the registers, and copies by DMA to the card and back. */
#include "../common/example.h"
#include "../common/start_memory.h"

#define EDU_ID        0x11e81234
#define EDU_BAR_SIZE  ((size_t)1 << 20)
#define EDU_DMA_LIMIT ((uint64_t)1 << 28) /* it drives 28 address lines */
#define EDU_BUFFER    0x40000             /* the card's own memory, as its DMA engine names it */
#define PACKET        1500

enum {
    PCI_ID = 0x00,
    PCI_COMMAND = 0x04,
    PCI_BAR0 = 0x10,
    PCI_MEMORY = 2,
    PCI_BUS_MASTER = 4
};
enum {
    DMA_RUNNING = 1,
    DMA_TO_CARD = 0,
    DMA_FROM_CARD = 2
};

struct edu {
    uint32_t version, inverter, unused[30];
    uint64_t source, destination, count, command;
};

static void out_long(uint16_t port, uint32_t value)
{
    __asm__ volatile("outl %0, %w1" : : "a"(value), "Nd"(port));
}

/* Leaves the register selected, for a write. */
static uint32_t pci_read(unsigned device, unsigned offset)
{
    uint32_t value;

    out_long(0xcf8, 0x80000000 | device << 11 | offset);
    __asm__ volatile("inl %w1, %0" : "=a"(value) : "Nd"(0xcfc));
    return value;
}

/* Returns the physical address of its registers, or 0. */
static uint64_t edu_enable(void)
{
    for (unsigned device = 0; device < 32; device++) {
        if (pci_read(device, PCI_ID) == EDU_ID) {
            out_long(0xcfc, (pci_read(device, PCI_COMMAND) & 0xffff) | PCI_MEMORY | PCI_BUS_MASTER);
            return pci_read(device, PCI_BAR0) & ~0xfU;
        }
    }
    return 0;
}

static void edu_copy(volatile struct edu *edu, uint64_t from, uint64_t to, unsigned direction)
{
    __atomic_thread_fence(__ATOMIC_RELEASE);
    edu->source = from;
    edu->destination = to;
    edu->count = PACKET;
    edu->command = DMA_RUNNING | direction;
    while (edu->command & DMA_RUNNING)
        __asm__ volatile("pause");
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
}

static void send_and_receive(volatile struct edu *edu)
{
    uint64_t sent_at = 0, received_at = 0;
    uint8_t *sent = kmem_dma_alloc(PACKET, 64, EDU_DMA_LIMIT, &sent_at);
    uint8_t *received = kmem_dma_alloc(PACKET, 64, EDU_DMA_LIMIT, &received_at);
    size_t same = 0;

    expect(sent && received, "two buffers that the card can reach");
    if (!sent || !received)
        return;
    expect(sent_at / KMEM_PAGE == received_at / KMEM_PAGE, "they share a frame");
    for (size_t i = 0; i < PACKET; i++)
        sent[i] = (uint8_t)(i % 251 + 1);
    edu_copy(edu, sent_at, EDU_BUFFER, DMA_TO_CARD);
    edu_copy(edu, EDU_BUFFER, received_at, DMA_FROM_CARD);
    while (same < PACKET && received[same] == same % 251 + 1)
        same++;
    expect(same == PACKET, "the data comes back by DMA");
    kmem_dma_free(sent, PACKET);
    kmem_dma_free(received, PACKET);
}

void example_main(uint32_t magic, uint32_t info)
{
    int error = start_memory(magic, info);
    size_t frames = kmem_frame_stats().free;
    uint64_t bar = edu_enable();
    volatile struct edu *edu;

    expect(!error, kmem_error_message(error));
    expect(bar, "an edu device on bus 0");
    edu = kmem_map_device(bar, EDU_BAR_SIZE, KMEM_WRITE);
    expect(edu && kmem_virt_to_phys((void *)edu) == bar, "its registers are mapped");
    if (!edu)
        return;
    edu->inverter = 0x12345678;
    expect(edu->inverter == ~0x12345678U, "it answers");

    send_and_receive(edu);
    error = kmem_unmap((void *)edu);
    kmem_trim();
    expect(!error && kmem_frame_stats().free == frames, "every frame comes back");
}
