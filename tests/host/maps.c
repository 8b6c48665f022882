/* The frame allocator on real and generated memory maps, against a model that is slow and plain. */
#include "../suite/test.h"
#include "machine.h"
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static struct kmem_range ranges[256];
static size_t range_count;

static bool model_owns(uint64_t frame)
{
    bool usable = false;

    for (const struct kmem_range *range = ranges; range < ranges + range_count; range++) {
        uint64_t end = range->base + range->length;

        if (!range->usable && range->length && frame < end && range->base < frame + KMEM_PAGE)
            return false;
        usable |= range->usable && frame >= range->base && frame + KMEM_PAGE <= end;
    }
    return usable;
}

/* The next frame at which the model's answer may change. */
static uint64_t next_edge(uint64_t frame)
{
    uint64_t next = UINT64_MAX;

    for (size_t i = 0; i < 4 * range_count; i++) {
        uint64_t edge = ranges[i / 4].base + (i & 1 ? ranges[i / 4].length : 0);

        edge = edge - edge % KMEM_PAGE + (i & 2 ? KMEM_PAGE : 0);
        next = edge > frame && edge < next ? edge : next;
    }
    return next;
}

static size_t model_count(uint64_t from, uint64_t to)
{
    size_t count = 0;

    for (uint64_t next; from < to; from = next) {
        next = next_edge(from) < to ? next_edge(from) : to;
        count += model_owns(from) ? (next - from) / KMEM_PAGE : 0;
    }
    return count;
}

/* Takes every frame. Each must be the model's, and only the bitmap's own may be missing. */
static bool map_is_handled(void)
{
    size_t expected = model_count(0, (uint64_t)1 << 52), taken = 0, bitmap;
    void *memory = mmap(nullptr, 2048 * GIB, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    int error = kmem_init_frames(ranges, range_count, (uintptr_t)memory);

    if (error)
        return EXPECT(error == KMEM_ERR_TOO_SMALL && expected <= 1);
    bitmap = expected / 8192 * 102 / 100 + 12; /* a frame for 32 MiB, and a few for ragged ends */
    for (size_t count = expected; count; count /= 4) {
        for (uint64_t run; (run = kmem_frames_alloc(count, 0, KMEM_NO_LIMIT)) != KMEM_NO_FRAME;) {
            if (!EXPECT(model_count(run, run + count * KMEM_PAGE) == count))
                return false;
            taken += count;
        }
    }
    for (uint64_t frame; (frame = kmem_frame_alloc()) != KMEM_NO_FRAME; taken++)
        if (!EXPECT(model_owns(frame)))
            return false;
    return EXPECT(taken == kmem_frame_stats().total && taken < expected &&
                  taken + bitmap >= expected);
}

/* kmem can be set up only once, so each map gets a process. */
static void check_map(const char *name)
{
    int status = 1;

    if (fork() == 0)
        exit(!map_is_handled());
    wait(&status);
    if (!EXPECT(status == 0))
        test_print("# in %s\n", name);
}

static void check_map_files(const char *pattern)
{
    glob_t files;

    REQUIRE(glob(pattern, 0, nullptr, &files) == 0, "the maps in ../shared");
    for (size_t i = 0; i < files.gl_pathc; i++) {
        FILE *file = MUST(fopen(files.gl_pathv[i], "r"));
        char line[200], *rest;

        for (range_count = 0; fgets(line, sizeof line, file); range_count++) {
            ranges[range_count].base = strtoull(line, &rest, 0);
            ranges[range_count].length = strtoull(rest, &rest, 0);
            ranges[range_count].usable = strtoull(rest, nullptr, 0) == 1;
        }
        (void)fclose(file);
        check_map(files.gl_pathv[i]);
    }
    globfree(&files);
}

BARE_TEST(maps_from_emulators)
{
    check_map_files("tests/host/maps/*.txt");
}

BARE_TEST(maps_from_real_machines)
{
    check_map_files("../shared/maps/hw-*.txt");
}

BARE_TEST(maps_that_are_unsorted_and_overlap)
{
    uint64_t random = random_start(0);

    for (int turn = 0; turn < 100; turn++) {
        range_count = 1 + random_below(&random, 24);
        for (size_t i = 0; i < range_count; i++)
            ranges[i] =
                (struct kmem_range){random_size(&random, 64 * MIB), random_size(&random, 32 * MIB),
                                    random_below(&random, 3) > 0};
        check_map("a generated map");
    }
}

static char *ram;

static void start_with(const struct kmem_range *map, size_t count)
{
    ram = mmap(nullptr, 2048 * GIB, PROT_READ | PROT_WRITE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    CHECK_EQ(kmem_init_frames(map, count, (uintptr_t)ram), KMEM_OK);
}

BARE_TEST(maps_round_inward_and_frame_0_is_a_frame)
{
    static const struct kmem_range map[] = {
        {0x1fe41810, 0xee7f0, true}, {0, 0x9fc00, true}, {16 * MIB, 2 * KMEM_PAGE, true}};
    uint64_t expected = 0x1ff30000;

    start_with(map, COUNT_OF(map)); /* the third range takes the bitmap */
    do {
        expected = (expected == 0x1fe42000 ? 0x9f000 : expected) - KMEM_PAGE;
        CHECK_EQ(kmem_frame_alloc(), expected);
    } while (expected);
    CHECK_EQ(kmem_frame_alloc(), KMEM_NO_FRAME);
    kmem_frame_free(0);
    CHECK_EQ(kmem_frame_alloc(), 0);
}

BARE_TEST(maps_with_a_gap_use_high_ram_and_nothing_between)
{
    static const struct kmem_range map[] = {{MIB, 3 * GIB - MIB, true}, {4 * GIB, 2 * GIB, true}};

    start_with(map, COUNT_OF(map));
    for (uint64_t frame = 6 * GIB; frame > 4 * GIB; frame -= KMEM_PAGE)
        CHECK_EQ(kmem_frame_alloc(), frame - KMEM_PAGE);
    CHECK_EQ(kmem_frame_alloc(), 3 * GIB - KMEM_PAGE);
    kmem_frame_free(5 * GIB);
    CHECK_EQ(kmem_frame_alloc(), 5 * GIB);
}

BARE_TEST(maps_with_ram_near_a_tebibyte_need_little_bitmap)
{
    static const struct kmem_range map[] = {{MIB, 3 * MIB, true}, {1023 * GIB, 4 * MIB, true}};

    start_with(map, COUNT_OF(map));
    CHECK_LE(7 * MIB / KMEM_PAGE - 4, kmem_frame_stats().total);
    /* The bitmap lies low, where a young kernel has mapped RAM. */
    CHECK_EQ(kmem_frames_alloc(4 * MIB / KMEM_PAGE, 0, KMEM_NO_LIMIT), 1023 * GIB);
    CHECK_EQ(kmem_frame_alloc(), 4 * MIB - KMEM_PAGE);
    kmem_print_map(capture_write, nullptr, false);
    CHECK(text_contains(capture_take(), "\n+----"));
}

BARE_TEST(frames_that_were_reserved_come_back_whole)
{
    static const struct kmem_range map[] = {{MIB, 127 * MIB, true},
                                            {30 * MIB, 40 * MIB + 5, false}};
    size_t total;

    CHECK_EQ(kmem_frames_add(MIB, MIB), KMEM_ERR_NOT_READY);
    start_with(map, COUNT_OF(map));
    total = kmem_frame_stats().total;
    CHECK_EQ(kmem_frames_add(30 * MIB - KMEM_PAGE, MIB), KMEM_ERR_OVERLAP);
    CHECK_EQ(kmem_frames_add(30 * MIB, 40 * MIB + 2 * KMEM_PAGE), KMEM_ERR_OVERLAP);
    CHECK_EQ(kmem_frames_add(16 * MIB, KMEM_PAGE), KMEM_ERR_OVERLAP); /* the bitmap */
    CHECK_EQ(kmem_frames_add(30 * MIB + 1, KMEM_PAGE), KMEM_ERR_TOO_SMALL);
    CHECK_EQ(kmem_frames_add(-KMEM_PAGE, KMEM_PAGE), KMEM_ERR_BAD_ADDRESS);
    CHECK_EQ(kmem_frames_add(GIB, ((uint64_t)1 << 52) - GIB + 1), KMEM_ERR_BAD_ADDRESS);
    CHECK_EQ(kmem_frames_add(30 * MIB, 40 * MIB + 5), KMEM_OK);
    CHECK_EQ(kmem_frames_add(70 * MIB, KMEM_PAGE), KMEM_OK);
    CHECK_EQ(kmem_frame_stats().total, total + 40 * MIB / KMEM_PAGE + 1);
    CHECK_EQ(kmem_frames_alloc(100 * MIB / KMEM_PAGE, 0, KMEM_NO_LIMIT), 28 * MIB);
    CHECK_EQ(kmem_frames_add(30 * MIB, KMEM_PAGE), KMEM_ERR_OVERLAP);
}

static size_t take_all_frames(void)
{
    size_t count = 0;

    for (uint64_t frame; (frame = kmem_frame_alloc()) != KMEM_NO_FRAME; count++)
        set_bytes(ram + frame, KMEM_PAGE, 0xff);
    return count;
}

BARE_TEST(frames_above_the_first_map_can_pay_for_their_own_bitmap)
{
    static const struct kmem_range map[] = {{MIB, MIB, true}};
    const uint64_t far = 1024 * GIB - 5 * KMEM_PAGE;
    size_t taken, count = 1;

    start_with(map, COUNT_OF(map));
    taken = take_all_frames();
    for (; kmem_frames_add(far, count * KMEM_PAGE) == KMEM_ERR_NO_MEMORY; count++)
        CHECK(kmem_frame_stats().total == taken && kmem_frame_stats().end == 2 * MIB);
    CHECK(count == 10 && kmem_frame_stats().end == far + count * KMEM_PAGE);
    taken += take_all_frames();
    CHECK_EQ(kmem_frames_add(0, KMEM_PAGE), KMEM_OK);
    taken += take_all_frames();
    CHECK_EQ(kmem_frames_add(5 * GIB - MIB, 40 * MIB), KMEM_OK);
    CHECK_LE(40 * MIB / KMEM_PAGE - 4, kmem_frame_stats().free);
    CHECK_EQ(taken + take_all_frames(), kmem_frame_stats().total);
    kmem_frames_free(5 * GIB, 5000);
    CHECK_EQ(kmem_frames_alloc(5000, GIB, KMEM_NO_LIMIT), 5 * GIB);
}

/* ---- Runs, against an array of flags ---- */

#define MODEL_FRAMES ((size_t)4 * 4096)

static bool model_free[MODEL_FRAMES];

static uint64_t model_highest_run(size_t count, size_t align, size_t limit)
{
    for (size_t frame = limit, length = 0; frame--;) {
        length = model_free[frame] ? length + 1 : 0;
        if (length >= count && frame % align == 0)
            return frame * KMEM_PAGE;
    }
    return KMEM_NO_FRAME;
}

static void model_set(uint64_t first, size_t count, bool is_free)
{
    while (first != KMEM_NO_FRAME && count--)
        model_free[first / KMEM_PAGE + count] = is_free;
}

static void take_a_random_run(uint64_t *random, uint64_t *first, size_t *count, size_t largest)
{
    size_t align = random_below(random, 3) ? 1 : (size_t)1 << random_below(random, 10);
    size_t limit = random_below(random, 4) ? MODEL_FRAMES : random_below(random, MODEL_FRAMES);
    bool single;

    *count = 1 + random_size(random, largest);
    single = *count == 1 && align == 1 && limit == MODEL_FRAMES;
    *first = single ? kmem_frame_alloc()
                    : kmem_frames_alloc(*count, align * KMEM_PAGE, limit * KMEM_PAGE);
    CHECK_EQ(*first, model_highest_run(*count, align, limit));
    model_set(*first, *count, false);
}

BARE_TEST(each_run_of_frames_is_the_highest_that_fits)
{
    static const struct kmem_range map[] = {{0, MODEL_FRAMES * KMEM_PAGE, true}};
    static uint64_t first[700];
    static size_t count[700];
    uint64_t random = random_start(0), frame;

    start_with(map, COUNT_OF(map));
    while ((frame = kmem_frame_alloc()) != KMEM_NO_FRAME)
        model_set(frame, 1, true);
    for (size_t i = 0; i < MODEL_FRAMES; i++)
        if (model_free[i])
            kmem_frame_free(i * KMEM_PAGE);
    for (size_t step = 0; step < 30000; step++) {
        size_t i = random_below(&random, step < 3000 ? 5 : COUNT_OF(first));

        if (count[i] && first[i] != KMEM_NO_FRAME) {
            kmem_frames_free(first[i], count[i]);
            model_set(first[i], count[i], true);
        }
        take_a_random_run(&random, &first[i], &count[i], step < 3000 ? 9000 : 200);
    }
}

BARE_TEST(a_search_of_frames_that_failed_is_not_made_again)
{
    static const struct kmem_range map[] = {{0, 256 * MIB, true}};
    size_t locks;

    start_with(map, COUNT_OF(map));
    while (kmem_frame_alloc() != KMEM_NO_FRAME)
        continue;
    for (uint64_t frame = 32 * MIB; frame < 256 * MIB; frame += 2 * KMEM_PAGE)
        kmem_frame_free(frame);
    CHECK_EQ(kmem_frames_alloc(2, 0, KMEM_NO_LIMIT), KMEM_NO_FRAME);
    locks = machine.locks;
    CHECK_EQ(kmem_frames_alloc(3, 0, KMEM_NO_LIMIT), KMEM_NO_FRAME);
    CHECK_EQ(machine.locks, locks + 1);
    kmem_frame_free(64 * MIB - KMEM_PAGE); /* it joins frames of two leaves */
    CHECK_EQ(kmem_frames_alloc(3, 0, KMEM_NO_LIMIT), 64 * MIB - 2 * KMEM_PAGE);
}
