/* Small blocks among large buffers use up neither a window of four times RAM, nor RAM itself. */
#include "promise.h"

#define RAM     (40 * MIB)
#define BUFFERS 11
#define SMALL   20000

struct slot {
    void *block;
    size_t size;
};

static struct slot buffers[BUFFERS], small[SMALL];
static size_t live;

/* Frees the block instead, if more than half of RAM would be live. */
static void resize(struct slot *slot, size_t size)
{
    live -= slot->size;
    slot->size = live + size <= RAM / 2 ? size : 0;
    live += slot->size;
    if (slot->size) {
        slot->block = MUST(krealloc(slot->block, size));
    } else {
        kfree(slot->block);
        slot->block = nullptr;
    }
}

static void replace(struct slot *slot, size_t size)
{
    resize(slot, 0);
    resize(slot, size);
}

/* The usual size drifts, and the high slots change seldom, so old blocks stay behind everywhere. */
static void churn_small_blocks(size_t turn)
{
    for (int i = 0; i < (build.debug ? 10 : 100); i++)
        replace(&small[random_size(1, SMALL)], 8 + random_below(40U << turn / 400 % 7));
}

PROMISE(buffers_of_any_size_find_addresses, GROWING)
{
    /* With no flush, a buffer needs a run of frames, or addresses that have never been used. */
    size_t largest = supply == TABLES && !build.flushes ? 1280 * KIB : 5 * MIB;

    memory_start(RAM);
    cpus_start(1);
    for (size_t turn = 0; turn < (build.debug ? 300 : 12000); turn++) {
        churn_small_blocks(turn);
        replace(&buffers[random_below(BUFFERS)], random_size(40 * KIB, largest));
    }
    CHECK(kmem_check() == KMEM_OK);
}

PROMISE(growing_buffers_find_addresses_and_frames, GROWING)
{
    memory_start(RAM);
    cpus_start(1);
    for (size_t turn = 0; turn < (build.debug ? 200 : 1500); turn++) {
        struct slot *buffer = &buffers[random_below(BUFFERS)];

        churn_small_blocks(8 * turn);
        if (buffer->size && buffer->size < 2 * MIB)
            resize(buffer, buffer->size * 7 / 4);
        else
            replace(buffer, random_size(50 * KIB, 400 * KIB));
        /* What is live, one copy, the idle limit, and grace of a quarter of RAM. */
        if (supply != SOURCE && !build.debug)
            CHECK_LE(memory_used(), RAM / 2 + 4 * MIB + RAM / 16 + RAM / 4);
    }
    CHECK(kmem_check() == KMEM_OK);
}
