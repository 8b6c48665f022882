#!/usr/bin/env python3
"""Runs the benchmarks and prints Markdown tables. `make bench` builds the programs first.

ONLY picks parts, TRACE names a trace to use in place of the project's, EACH=1 shows the rows that
are usually left out, KVM=1 counts the kernel's clock cycles on the real CPU in place of its
instructions, and WRITE=1 puts the tables in docs/benchmarks.md.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import geometric_mean, mean
from typing import Callable, Iterator, Mapping, Sequence

from runs import ALLOCATORS, KVM, PEERS, Figures, column, fastest, for_each_allocator, forbid_huge_pages
from runs import in_kernel, in_parallel, is_set, on_host, run_host
from tables import Row, Table
from trace_files import OUT, YOURS, all_traces, main_traces, malloc_lab, opening_of, trace_sets

Tables = Iterator[Table]

PAGE = Path("docs/benchmarks.md")
EACH = is_set("EACH")
UNIT = "clock cycles" if KVM else "instructions"
PORTS = {"none": "No port", "one-cpu": "One CPU", "per-cpu": "Per CPU"}
POLICIES = {"bins": 0, "first fit": 1, "next fit": 2, "best fit": 3}
POLICIES |= {f"{name}, deferred": number | 4 for name, number in POLICIES.items() if number}
POLICY_OPERATIONS = 30000  # a walk of the blocks for each call makes a whole trace take hours
PATTERNS = {
    "buffers": "64 buffers of 16 to 144 KiB, replaced at random",
    "aligned": "20,000 aligned blocks of up to 8 KiB, replaced at random",
    "vectors": "20,000 vectors that grow by 48 bytes",
    "million": "a million small blocks, freed in random order",
    "threads": "two threads that trade blocks of up to 16 KB",
    "shrinking": "blocks of up to 8 KiB, shrunk to half",
    "brim": "two frees and two allocations, after many frees",
}


def summary(values: Mapping[Path, Sequence[float]], in_full: str = "") -> list[tuple[str, list[float]]]:
    """A geometric mean for each set of traces. The set named `in_full` gives each trace instead."""
    rows = []
    for kind, traces in trace_sets().items():
        listed = kind == in_full or len(traces) == 1
        if listed or EACH:
            rows += [(trace.stem, list(values[trace])) for trace in traces]
        if not listed:
            rows.append((f"{kind}-*", [geometric_mean(each) for each in zip(*(values[trace] for trace in traces))]))
    return rows


def part_space() -> Tables:
    apart = {trace: in_parallel(for_each_allocator("space", trace)) for trace in all_traces()}
    overlapping = {trace: in_parallel(for_each_allocator("overlap", trace)) for trace in all_traces()}
    rows: list[Row] = []
    for kind, runs in (("steady", apart), ("overlapping", overlapping), ("first pass", apart)):
        rows += [[f"{kind}, {name}", *row] for name, row in summary({t: column(runs[t], kind) for t in runs})]
    lab = [column(in_parallel(for_each_allocator("space", t)), "first pass") for t in (malloc_lab() if EACH else [])]
    rows += [["first pass, malloc lab", *(mean(each) for each in zip(*lab))]] if lab else []
    yield Table("Utilisation", ["Utilisation", *ALLOCATORS], rows, 3)


def part_time() -> Tables:
    def times(trace: Path) -> dict[str, Figures]:
        ports = {name: partial(on_host, "kmalloc", trace, program=f"bench-host-{kind}") for kind, name in PORTS.items()}
        return fastest({**ports, **for_each_allocator("time", trace)})

    runs = {trace: times(trace) for trace in all_traces()}
    rows: list[Row] = []
    for kind in ("warm", "cold"):
        for name, row in summary({trace: column(runs[trace], kind) for trace in runs}):
            rows.append([f"{kind}, {name}", *row, row[len(PORTS) - 1] / min(row[-len(PEERS) :])])
    yield Table("Time on the host", ["ns per operation", *PORTS.values(), "Preload", *PEERS, "Per CPU / best peer"], rows)


def part_kernel() -> Tables:
    kernels = [f"port-{kind}" for kind in PORTS]
    runs = in_parallel({(k, t): partial(in_kernel, k, "trace", t) for t in all_traces() for k in kernels})
    costs = {t: [runs[k, t][kind] for kind in ("warm", "cold") for k in kernels] for t in all_traces()}
    header = [f"{UNIT.capitalize()} per operation", *(f"{name}, {kind}" for kind in ("warm", "cold") for name in PORTS.values())]
    yield Table("In a kernel", header, [[name, *row] for name, row in summary(costs, in_full="linux")], 1)


def part_frees() -> Tables:
    rows: list[Row] = []
    for kind, name in PORTS.items():
        runs = in_parallel({case: partial(in_kernel, f"port-{kind}", case) for case in ("holes", "regions", "brim")})
        whole = runs["holes"]["whole"]
        rows.append([name, whole, runs["holes"]["holes"] - whole, runs["regions"]["regions"] - whole, runs["brim"]["brim"]])
    yield Table("Frees", [UNIT.capitalize(), "A free", "More with holes", "More with regions", "A call at the brim"], rows, 1)


def speed_up(percent_locked: float, cpus: int) -> float:
    """Amdahl's law."""
    share = percent_locked / 100
    return 1 / (share + (1 - share) / cpus)


def part_lock() -> Tables:
    job = partial(in_kernel, "port-many-cpus", gibibytes=4)
    loads: dict[str, tuple[str, Path | None]] = {trace.stem: ("replay", trace) for trace in main_traces()}
    loads |= {"each frees its neighbour's blocks": ("ring", None), "half allocate, half free": ("pairs", None)}
    jobs = {(name, limit): partial(job, limit + load, trace) for name, (load, trace) in loads.items() for limit in ("", "ample-")}
    runs = in_parallel(jobs)
    rows = []
    for name in loads:
        run, ample = runs[name, ""], runs[name, "ample-"]["warm locked"]
        warm = run["warm locked"]
        rows.append((name, run["warm instructions"], run["cold locked"], warm, speed_up(warm, 8), speed_up(warm, 64), ample))
    header = ["64 CPUs", "Instructions per operation", "% locked, cold", "% locked, warm", "Speed-up at 8", "At 64"]
    header += ["% locked, ample limit"]
    yield Table("Under the lock", header, rows, 1)


def part_patterns() -> Tables:
    times: list[Row] = []
    footprints: list[Row] = []
    for pattern, description in PATTERNS.items():
        timed = fastest(for_each_allocator("pattern", pattern), rounds=3)
        weighed = in_parallel(for_each_allocator("footprint", pattern))
        best = min((timed[peer]["time"], peer) for peer in PEERS)[1]
        times.append([description, *column(timed, "time"), timed["kmem"]["time"] / timed[best]["time"]])
        footprints.append([description, *column(weighed, "footprint"), weighed["kmem"]["footprint"] / weighed[best]["footprint"]])
    yield Table("Patterns: time", ["ns per call", *ALLOCATORS, "kmem / fastest peer"], times)
    yield Table("Patterns: footprint", ["Peak resident MiB", *ALLOCATORS, "kmem / that peer"], footprints)


def part_threads() -> Tables:
    runs = fastest(for_each_allocator("threads"), rounds=2)
    rows: list[Row] = [[case, *column(runs, case)] for case in runs["kmem"]]
    yield Table("Threads", ["ns per operation", *ALLOCATORS], rows)


def part_experiments() -> Tables:
    rows: list[Row] = []
    for which in ("1", "2", "3a", "3b", "3c"):
        ours, theirs = on_host("kmem", which), on_host("glibc", which)
        rows += [[name, ours[name], theirs[name]] for name in ours if EACH or "break" not in name or which == "3c"]
    yield Table("Giving memory back", ["Experiment", "kmem", "glibc"], rows)


def code_size(path: str) -> int:
    sizes = subprocess.check_output(["size", "-A", path], text=True)
    return sum(map(int, re.findall(r"^\.text\S* +(\d+)", sizes, re.M)))


def part_bounds() -> Tables:
    watched = in_parallel({trace: partial(in_kernel, "watched", "trace", trace) for trace in all_traces()})
    rows: list[Row] = [["longest with interrupts off, on any trace", max(column(watched, "interrupts off"))]]
    for label, gibibytes in (("128 MiB", 0.125), ("64 GiB", 64)):
        rows += [[f"{name}, {label}", value] for name, value in in_kernel("kmem", "frames", None, gibibytes).items()]
    rows += in_kernel("kmem", "bounds").items()
    rows.append(["bytes of code in the default dist build", code_size("build/port-none.o")])
    rows.append(["bytes of code in that, linked for height 1", code_size("build/height-1.o")])
    yield Table("Bounds", ["Measure", UNIT.capitalize()], rows, 0)


def part_debug() -> Tables:
    modes = {
        "DEBUG=1": ("debug/kmem", "trace"),
        "Guards on 1 in 10,000": ("debug/kmem", "sampled"),
        "Guards on all": ("debug/kmem", "guarded"),
        "Sanitizer": ("debug/sanitized-gcc", "brief"),
    }
    usual = ("kmem", "trace")
    runs = in_parallel({(m, t): partial(in_kernel, *m, t) for t in main_traces() for m in (*modes.values(), usual)})
    rows: list[Row] = [[t.stem, *(runs[m, t]["warm"] / runs[usual, t]["warm"] for m in modes.values())] for t in main_traces()]
    yield Table("Debug modes", ["Times the default", *modes], rows, 1)


def policy_means(traces: list[Path], policy: int) -> list[float]:
    runs = {trace: on_host(f"policy={policy}", opening_of(trace, POLICY_OPERATIONS)) for trace in traces}
    return [geometric_mean(column(runs, "warm")), *(mean(column(runs, key)) for key in ("utilisation", "internal", "external"))]


def part_policies() -> Tables:
    sets = {f"Placement policies: {kind}": traces for kind, traces in trace_sets().items()}
    sets = {**sets, "Placement policies: malloc lab": malloc_lab()} if EACH else {"Placement policies": main_traces()}
    for title, traces in sets.items():
        if traces:
            rows: list[Row] = [[name, *policy_means(traces, number)] for name, number in POLICIES.items()]
            yield Table(title, ["Policy", "ns per operation", "Utilisation", "Internal", "External"], rows)


def common_calls() -> Table:
    timed = fastest(for_each_allocator("common"), rounds=2)
    rows: list[Row] = []
    for name, count in in_kernel("kmem", "common").items():
        ours, (theirs, peer) = timed["kmem"][name], min((timed[peer][name], peer) for peer in PEERS)
        if EACH or ours > 1.5 * theirs or re.fullmatch("plain.*random", name):
            rows.append([name, count, ours, theirs, peer, ours / theirs])
    return Table("Each call", ["Calls", f"Kernel, {UNIT}", "Host, ns", "Best peer, ns", "Peer", "Ratio"], rows, 1)


def part_wide() -> Tables:
    yield common_calls()
    rows: list[Row] = []
    for build, prefix in (("", ""), ("debug/", "DEBUG=1: ")):
        counted, timed = in_kernel(f"{build}kmem", "own"), on_host("own", program=f"{build}bench-host")
        rows += [[prefix + name, count, timed.get(name, "")] for name, count in counted.items() if not build or "leak" in name]
    yield Table("kmem's own calls", ["Call", f"Kernel, {UNIT}", "Host, ns"], rows, 1)


def part_plots() -> Tables:
    traces = main_traces()
    times = [fastest(for_each_allocator("time", trace)) for trace in traces]
    spaces = [in_parallel(for_each_allocator("space", trace)) for trace in traces]
    with (OUT / "allocators.tsv").open("w") as file:
        for name in ALLOCATORS:
            time = geometric_mean(run[name]["warm"] for run in times)
            print(name, time, geometric_mean(run[name]["steady"] for run in spaces), sep="\t", file=file)
    with (OUT / "policies.tsv").open("w") as file:
        for name, number in POLICIES.items():
            print(name, *policy_means(traces, number)[:2], sep="\t", file=file)
    (OUT / "timeline.tsv").write_text(run_host("timeline", traces[len(traces) // 2]))
    (OUT / "timeline.name").write_text(traces[len(traces) // 2].stem)
    return iter([])


Parts = dict[str, Callable[[], Tables]]
ON_TRACES: Parts = {"space": part_space, "time": part_time, "kernel": part_kernel, "policies": part_policies}
USUAL: Parts = {**ON_TRACES, "frees": part_frees, "lock": part_lock, "patterns": part_patterns, "threads": part_threads}
USUAL |= {"experiments": part_experiments, "bounds": part_bounds, "debug": part_debug}
PARTS: Parts = {**USUAL, "wide": part_wide, "plots": part_plots}


def chosen_parts() -> list[str]:
    chosen = os.environ.get("ONLY", "").lower().replace(",", " ").split()
    if set(chosen) - set(PARTS):
        sys.exit(f"ONLY takes any of: {', '.join(PARTS)}")
    if KVM and "lock" in chosen:
        sys.exit("The lock's share is counted in instructions, so it does not go with KVM.")
    return chosen or [name for name in (ON_TRACES if YOURS else USUAL) if not (KVM and name == "lock")]


def main() -> None:
    if is_set("WRITE") and (YOURS or EACH or KVM):
        sys.exit(f"{PAGE} holds the usual tables, so WRITE does not go with TRACE, EACH or KVM.")
    OUT.mkdir(parents=True, exist_ok=True)
    forbid_huge_pages()
    for name in chosen_parts():
        for table in PARTS[name]():
            print(f"\n{table.title}\n\n{table.markdown()}", end="", flush=True)
            if is_set("WRITE"):
                PAGE.write_text(table.placed_in(PAGE.read_text()))


if __name__ == "__main__":
    main()
