/* Height 3 under Limine, with the default port, and every CPU on the heap at once. */
#include "../common/example.h"
#include "protocol.h"
#include <kmem.h>

#define WINDOW      ((void *)0xffffc00000000000) /* above the direct map, below the image */
#define WINDOW_SIZE ((size_t)512 << 30)
#define MAILBOXES   251
#define LETTERS     5000 /* from each CPU */

FOR_LIMINE struct base_revision base_revision = {{BASE_REVISION_TAG}, 2};
FOR_LIMINE struct memmap_request memmap_request = {.id = {MEMMAP_REQUEST}};
FOR_LIMINE struct hhdm_request hhdm_request = {.id = {HHDM_REQUEST}};
FOR_LIMINE struct cpus_request cpus_request = {.id = {CPUS_REQUEST}};

static int start_heap(void)
{
    static struct kmem_boot_info boot;
    int error = kmem_parse_limine(&boot, memmap_request.response);

    if (!error)
        error = kmem_init_frames(boot.ranges, boot.range_count, hhdm_request.response->offset);
    return error ? error : kmem_init_paging(WINDOW, WINDOW_SIZE);
}

/* One CPU writes a letter, and whichever next comes to its mailbox reads it and frees it. */
struct letter {
    uint64_t seal;
    size_t length;
    uint64_t words[];
};

static struct letter *mailboxes[MAILBOXES];
static uint64_t started, finished, delivered;

static struct letter *write_letter(uint64_t seal)
{
    size_t length = seal * 37 % 500;
    struct letter *letter = kmalloc(sizeof *letter + length * sizeof letter->words[0]);

    if (!letter)
        return nullptr;
    *letter = (struct letter){seal, length};
    for (size_t i = 0; i < length; i++)
        letter->words[i] = seal;
    return letter;
}

static void read_letter(struct letter *letter)
{
    bool intact = true;

    if (!letter)
        return;
    for (size_t i = 0; i < letter->length; i++)
        intact &= letter->words[i] == letter->seal;
    __atomic_add_fetch(&delivered, intact, __ATOMIC_RELAXED);
    kfree(letter);
}

static void wait_for_every_cpu(const uint64_t *count)
{
    while (__atomic_load_n(count, __ATOMIC_ACQUIRE) < cpus_request.response->count)
        __asm__ volatile("pause");
}

static void exchange_letters(void)
{
    uint64_t first = __atomic_fetch_add(&started, 1, __ATOMIC_RELAXED) * LETTERS;

    wait_for_every_cpu(&started);
    for (uint64_t seal = first; seal < first + LETTERS; seal++)
        read_letter(__atomic_exchange_n(&mailboxes[seal % MAILBOXES], write_letter(seal),
                                        __ATOMIC_ACQ_REL));
    __atomic_add_fetch(&finished, 1, __ATOMIC_RELEASE);
}

[[noreturn]] static void halt(void)
{
    for (;;)
        __asm__ volatile("hlt");
}

static void other_cpu_main(struct parked_cpu *)
{
    exchange_letters();
    halt();
}

static void exchange_on_every_cpu(const struct cpu_list *list)
{
    for (uint64_t i = 0; i < list->count; i++)
        if (list->cpus[i]->apic_id != list->boot_apic_id)
            __atomic_store_n(&list->cpus[i]->start_at, other_cpu_main, __ATOMIC_RELEASE);
    exchange_letters();
    wait_for_every_cpu(&finished);
    for (size_t i = 0; i < MAILBOXES; i++)
        read_letter(mailboxes[i]);
}

void boot_cpu_main(void)
{
    int error;

    expect(!base_revision.unmet && hhdm_request.response && cpus_request.response,
           "Limine answers the requests");
    error = start_heap();
    expect(!error, kmem_error_message(error));
    say_figure("MiB of frames", kmem_frame_stats().total * KMEM_PAGE >> 20);

    exchange_on_every_cpu(cpus_request.response);
    say_figure("CPUs", finished);
    expect(delivered == finished * LETTERS, "every block passes between CPUs intact");
    expect(kmem_count_live().blocks == 0 && kmem_check() == KMEM_OK, "the heap is empty and whole");

    out_byte(0xf4, 0x10); /* QEMU's isa-debug-exit: status 33 */
    halt();
}
