/* Where kmem manages frames, memory is made scarce by taking long runs, which are never touched. */
#include "test.h"

static struct {
    uint64_t first;
    size_t count;
} runs[1024];

static size_t run_count;

void leave_only(size_t bytes)
{
    size_t surplus;

    restore_memory();
    trim_everywhere();
    REQUIRE(platform_free_memory() >= bytes, "more memory");
    surplus = (platform_free_memory() - bytes) / KMEM_PAGE;
    for (size_t count = surplus; surplus;) {
        uint64_t first = kmem_frames_alloc(count, 0, KMEM_NO_LIMIT);

        if (first == KMEM_NO_FRAME) {
            count /= 2;
        } else {
            runs[run_count].first = first;
            runs[run_count++].count = count;
            surplus -= count;
            count = count < surplus ? count : surplus;
        }
        REQUIRE(run_count < COUNT_OF(runs), "frames that are less scattered");
    }
}

void restore_memory(void)
{
    for (; run_count; run_count--)
        kmem_frames_free(runs[run_count - 1].first, runs[run_count - 1].count);
}
