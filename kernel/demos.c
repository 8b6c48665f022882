/* The monitor's demonstrations. Each frees what it takes, and mends what it breaks. */
#include "console.h"
#include "monitor.h"
#include "text.h"

/* Too large for a quick list, so that a free merges at once. */
#define UNCACHED_SIZE 20000

/* Hides a pointer's history, or the compiler would reject the misuse that follows. */
static void *disguise(void *p)
{
    __asm__ volatile("" : "+r"(p) : : "memory");
    return p;
}

static bool is_debug_build(void)
{
    return kmem_fail_nth(0) == KMEM_OK;
}

static bool take_row(char **row, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        row[i] = disguise(kmalloc(UNCACHED_SIZE));
        if (!row[i]) {
            print("out of memory\n");
            while (i--)
                kfree(row[i]);
            return false;
        }
    }
    return true;
}

static void show(const char *step)
{
    print("%s\n", step);
    kmem_print_walk(console_write, nullptr);
}

static void demo_split(void)
{
    char *row[2];

    if (!take_row(row, 2))
        return;
    show("Two blocks, each cut from the front of a free one:");
    if (kmem_resize(row[0], 1000))
        show("The first shrinks to 1000 bytes, and its tail splits off:");
    kfree(row[0]);
    kfree(row[1]);
}

static void demo_merge(void)
{
    char *row[4];

    if (!take_row(row, 4))
        return;
    show("Four blocks:");
    kfree(row[0]);
    kfree(row[2]);
    show("The first and the third are freed:");
    kfree(row[1]);
    show(is_debug_build() ? "The second is freed. All three wait in the quarantine:"
                          : "The second is freed, and merges with both neighbours:");
    kfree(row[3]);
}

static void free_chain(void **link)
{
    for (void **next; link; link = next) {
        next = *link;
        kfree(link);
    }
}

static void demo_fragmentation(void)
{
    enum {
        RUNS = 32,
        RUN = 64,
        SIZE = 1024
    };
    void **chains[2] = {nullptr, nullptr}, **link, *large;
    size_t freed = 0;

    for (size_t i = 0; i < (size_t)RUNS * RUN && (link = kmalloc(SIZE)); i++) {
        *link = chains[i / RUN % 2];
        chains[i / RUN % 2] = link;
        freed += i / RUN % 2 ? 0 : SIZE;
    }
    free_chain(chains[0]);
    print("Blocks of 1 KiB, with every other run of %d freed: %zu bytes in pieces.\n", RUN, freed);
    kmem_print_map(console_write, nullptr, true);
    print("A trim gives back the %zu bytes of whole pages inside the pieces.\n", kmem_trim());
    large = kmalloc(freed / 10 * 9);
    print("Those frames %s one block of %zu bytes.\n", large ? "now back" : "cannot back",
          freed / 10 * 9);
    kmem_print_map(console_write, nullptr, true);
    kfree(large);
    free_chain(chains[1]);
}

static void demo_double_free(char *block)
{
    kfree(disguise(block));
    kfree(block); /* NOLINT(clang-analyzer-unix.Malloc) */
}

static void demo_invalid_free(char *block)
{
    kfree(disguise(block + 16));
    kfree(block);
}

static void flip(char *byte)
{
    *(volatile char *)disguise(byte) ^= 0x7f;
}

static void check_with_byte_flipped(char *byte)
{
    flip(byte);
    kmem_check();
    flip(byte);
}

static void demo_overflow(char *block)
{
    check_with_byte_flipped(block + ksize(block));
    kfree(block);
}

/* The free that is refused changes nothing, so it can be made again. */
static void demo_underflow(char *block)
{
    flip(block - 1);
    kfree(disguise(block));
    flip(block - 1);
    kfree(block);
}

static void demo_use_after_free(char *block)
{
    kfree(disguise(block));
    check_with_byte_flipped(block);
}

static void demo_uninitialised(char *block)
{
    print("A fresh block begins 0x%016lx. %s\n", *(uint64_t *)disguise(block),
          is_debug_build() ? "As a pointer, that faults." : "DEBUG=1 puts a pattern there.");
    kfree(block);
}

static void demo_wrong_size(char *block)
{
    kmem_free_sized(disguise(block), 4096);
    kfree(block);
}

static void demo_leak(char *block)
{
    uint64_t checkpoint = kmem_checkpoint();
    void *forgotten = kmalloc(100);

    if (kmem_leaks_since(checkpoint, nullptr))
        print("%zu blocks are live. DEBUG=1 says where each came from.\n",
              kmem_count_live().blocks);
    kfree(forgotten);
    kfree(block);
}

static const struct demo {
    const char *name;
    void (*run)(void);
    void (*misuse)(char *block);
} demos[] = {{"split", demo_split, nullptr},
             {"merge", demo_merge, nullptr},
             {"fragmentation", demo_fragmentation, nullptr},
             {"double-free", nullptr, demo_double_free},
             {"invalid-free", nullptr, demo_invalid_free},
             {"overflow", nullptr, demo_overflow},
             {"underflow", nullptr, demo_underflow},
             {"use-after-free", nullptr, demo_use_after_free},
             {"uninitialised", nullptr, demo_uninitialised},
             {"wrong-size", nullptr, demo_wrong_size},
             {"leak", nullptr, demo_leak},
             {nullptr, nullptr, nullptr}};

void demo_run(const char *name)
{
    const struct demo *demo = demos;
    char *block;

    while (demo->name && !same_word(demo->name, name))
        demo++;
    if (demo->run) {
        demo->run();
    } else if (!demo->misuse) {
        print("%sThe demos are:", *name ? "There is no such demo. " : "");
        for (demo = demos; demo->name; demo++)
            print(" %s", demo->name);
        print("\n");
    } else if ((block = kmalloc(40))) {
        demo->misuse(block);
    } else {
        print("out of memory\n");
    }
}
