/* Sequences of calls, against the model. Each input starts and ends with an empty heap. */
#include "../../mm/hosted/hosted.c"
#include "../suite/model.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len);

bool test_fail(const char *file, int line, const char *condition)
{
    (void)fprintf(stderr, "%s:%d: %s\n", file, line, condition);
    abort();
}

static void meddle(uint8_t what, size_t size)
{
    void *old_break;

    if (what % 6 == 0)
        kmem_trim();
    else if (what % 6 == 1)
        kmem_set_idle_limit(size);
    else if (what % 6 == 2)
        backed_limit = backed + size;
    else if (what % 6 == 3)
        kmem_unmap(kmem_map(size, KMEM_WRITE | (what & 0x80 ? KMEM_GUARD : KMEM_LAZY)));
    else if (what % 6 == 4)
        kmem_guard_blocks(size % 4);
    else if ((old_break = kmem_sbrk((intptr_t)size)) != (void *)-1)
        EXPECT(kmem_brk(old_break) == KMEM_OK);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    static char memory[MIB];
    struct model models[2] = {{.may_run_out = true}, {.may_run_out = true}};

    hosted_start();
    backed_limit = 32 * MIB;
    if (!len || kmem_heap_create(&models[1].heap, memory, sizeof memory, *data % 8))
        return 0;
    for (data++, len--; len >= 5; data += 5, len -= 5) {
        size_t size = (size_t)data[2] << data[3] % 15 | data[3] >> 4;

        if (data[0] >= 240)
            meddle(data[1], size);
        else
            model_call(&models[data[0] >= 200], data[0], data[1], size, data[4]);
    }
    EXPECT(kmem_check() == KMEM_OK && kmem_heap_check(models[1].heap) == KMEM_OK);
    model_finish(&models[0]);
    model_finish(&models[1]);
    kmem_guard_blocks(0);
    kmem_set_idle_limit(0);
    kmem_trim();
    EXPECT(backed == 0 && kmem_heap_stats(models[1].heap).in_use == 0);
    return 0;
}
