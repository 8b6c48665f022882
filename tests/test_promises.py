"""The promises of tests/promises, on each kind of port. Run one again with the command that a failure prints."""

import re
from pathlib import Path

import pytest
from harness import BUILD, run

SOURCES = [*sorted(Path("tests/promises").glob("*.c")), Path("tests/suite/chain.c")]
FLAGS = "-std=gnu23 -O1 -D_GNU_SOURCE -mno-red-zone -Wl,-z,now".split()

ASKS_OTHER_CPUS = {"an_allocation_takes_back_what_idle_cpus_hold", "a_trim_takes_back_what_idle_cpus_hold"}
CANNOT_ASK = {"cpus_that_cannot_be_asked_pin_at_most_the_idle_limit"}
MANY_CPUS = ASKS_OTHER_CPUS | CANNOT_ASK | {"the_depot_takes_whatever_many_cpus_free", "a_crowded_depot_takes_every_cpus_lists"}
ON_OWN_LISTS = {
    "steady_loads_seldom_take_the_lock",
    "the_lists_serve_aligned_blocks_again_after_a_load_has_ended",
    "frees_in_a_large_heap_with_holes_seldom_take_the_lock",
    "what_other_cpus_did_before_a_swing_does_not_end_its_grace",
}
WITHOUT_DEBUG = ON_OWN_LISTS | {
    "a_crowded_depot_takes_every_cpus_lists",
    "aligned_pages_cost_their_own_size",
    "freeing_many_aligned_pages_takes_a_step_or_so_for_each",
    "a_load_that_swings_past_the_idle_limit_keeps_its_pages",
    "gaps_that_hold_no_page_are_not_swept_again_and_again",
    "kmalloc_serves_its_largest_free_block",
    "a_block_that_slides_over_itself_is_not_given_to_memcpy",
    "a_check_ends_on_a_looped_quick_list",
    "a_check_ends_on_a_looped_bin",
    "a_load_that_comes_back_takes_no_more_than_at_first",
    "a_block_at_the_break_grows_into_old_memory_first",
    "a_merge_in_bulk_reports_a_write_after_free",
    "a_merge_in_bulk_reports_a_broken_header",
    "a_free_with_interrupts_off_merges_nothing_in_bulk",
    "a_loop_that_builds_and_frees_is_served_from_the_lists",
    "a_pool_is_destroyed_whatever_another_cpu_has_cached",
    "sizes_are_exact_again_after_a_trim_and_in_time",
    "sizes_are_not_rounded_once_memory_is_scarce",
    "a_request_is_not_refused_for_the_room_that_it_would_get",
    "a_wrong_size_is_reported_in_haste_too",
}

# The build, its macros, and the promises that do not apply to it.
PORTS = {
    "default": (BUILD, [], MANY_CPUS | ON_OWN_LISTS),
    "flush": (BUILD, ["-DPORT_FLUSH"], ASKS_OTHER_CPUS),
    "interrupt": (BUILD, ["-DPORT_INTERRUPT", "-DPORT_TASK_WORD"], CANNOT_ASK),
    "debug": (BUILD / "debug", ["-DPORT_INTERRUPT"], CANNOT_ASK | WITHOUT_DEBUG),
}


@pytest.mark.parametrize("port", PORTS)
def test_the_promises_are_kept(port):
    build, macros, inapplicable = PORTS[port]
    program = BUILD / f"promises-{port}"
    run("gcc", *FLAGS, *macros, f"-I{build}/dist", *SOURCES, "-o", program)
    result = run(program, check=False)
    broken = re.sub(r"(?m)^(kept|skipped) .*\n", "", result.stdout)
    assert result.returncode == 0, f"{broken}{result.stderr}Again: {program} NAME"

    every = {name for source in SOURCES for name in re.findall(r"^PROMISE\((\w+)", source.read_text(), re.M)}
    assert set(re.findall(r"^kept (\w+)", result.stdout, re.M)) == every - inapplicable
