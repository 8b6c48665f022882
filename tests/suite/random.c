/* The model, on the main heap. */
#include "model.h"

static size_t run_model(size_t max_size, bool may_run_out, size_t steps)
{
    struct model model = {nullptr, max_size,         may_run_out, random_start(max_size),
                          0,       {{nullptr, 0, 0}}};

    for (size_t step = 1; step <= steps; step++) {
        model_step(&model);
        if (step % (steps / 20) == 0)
            CHECK_EQ(kmem_check(), KMEM_OK);
        if (step % (steps / 3) == 0)
            kmem_trim();
    }
    model_finish(&model);
    return model.refusals;
}

TEST(model_with_small_blocks)
{
    run_model(12 * KIB, false, 30000);
}

TEST(model_with_large_blocks)
{
    REQUIRE(platform_free_memory() > 32 * MIB, "32 MiB");
    kmem_set_idle_limit(256 * KIB);
    run_model(debug_build() ? MIB / 2 : 3 * MIB, false, 12000);
}

TEST(model_while_memory_runs_out)
{
    REQUIRE(gives_back(), "a port that unmaps"); /* or the window would keep the last frames */
    leave_only(128 * KIB);
    CHECK(run_model(256 * KIB, true, 12000));
}

TEST(model_with_guard_pages)
{
    REQUIRE(kmem_guard_blocks(7) == KMEM_OK, "DEBUG=1");
    run_model(20 * KIB, false, 2000);
}
