"""Running the benchmark programs, on the host and in QEMU, and reading their figures."""

from __future__ import annotations

import ctypes
import glob
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Callable, Mapping, TypeVar

sys.path.insert(0, "tools")
import boot  # noqa: E402

Key = TypeVar("Key")
Figures = dict[str, float]
Job = Callable[[], Figures]

LIBRARIES = "/usr/lib/x86_64-linux-gnu"
PEERS = {
    "glibc": "",
    "tcmalloc": f"{LIBRARIES}/libtcmalloc_minimal.so.4",
    "mimalloc": max(glob.glob(f"{LIBRARIES}/libmimalloc.so.[0-9]"), default="libmimalloc.so"),
    "jemalloc": f"{LIBRARIES}/libjemalloc.so.2",
}
ALLOCATORS = {"kmem": str(Path("build/libkmem_preload.so").resolve()), **PEERS}


def is_set(variable: str) -> bool:
    return os.environ.get(variable, "") not in ("", "0")


KVM = is_set("KVM")
REPEATS = 4 if is_set("NOISY") else 1


def forbid_huge_pages() -> None:
    """For every program that this one starts. Footprints are counted in small pages."""
    pr_set_thp_disable = 41
    if ctypes.CDLL(None).prctl(pr_set_thp_disable, *map(ctypes.c_ulong, (1, 0, 0, 0))):
        sys.exit("cannot turn transparent huge pages off")


def figures(output: str) -> Figures:
    return {name: float(value) for name, value in re.findall(r"^(.+)\t([\d.]+)$", output, re.M)}


def run_host(*arguments: object, allocator: str = "glibc", program: str = "bench-host") -> str:
    command = [f"build/{program}", *map(str, arguments)]
    environment = {**os.environ, "LD_PRELOAD": ALLOCATORS[allocator]}
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout


def on_host(*arguments: object, allocator: str = "glibc", program: str = "bench-host") -> Figures:
    return figures(run_host(*arguments, allocator=allocator, program=program))


def for_each_allocator(*arguments: object) -> dict[str, Job]:
    return {name: partial(on_host, *arguments, allocator=name) for name in ALLOCATORS}


def in_kernel(kernel: str, name: str, trace: Path | None = None, gibibytes: float = 2) -> Figures:
    size = f"{int(gibibytes * 1024)}M"
    options = ["-m", size, "-M", "q35,memory-backend=r"]
    options += ["-object", f"memory-backend-ram,id=r,size={size},reserve=off"]
    options += ["-accel", "kvm", "-cpu", "host"] if KVM else ["-accel", "tcg", "-icount", "shift=0,sleep=off"]
    options += ["-initrd", str(trace)] if trace else []
    run = boot.boot(boot.qemu_command(Path(f"build/{kernel}.elf"), options, f"bench={name}"), timeout=900)
    if run.fault(self_tests=False):
        sys.exit(f"{run.output}bench={name}: {run.fault(self_tests=False)}")
    return figures(run.output)


def fastest(jobs: Mapping[Key, Job], rounds: int = 5) -> dict[Key, Figures]:
    """For times. The jobs take turns, so that they share the machine's moods."""
    runs = [{name: job() for name, job in jobs.items()} for _ in range(rounds * REPEATS)]
    return {name: {key: min(run[name][key] for run in runs) for key in runs[0][name]} for name in jobs}


def in_parallel(jobs: Mapping[Key, Job]) -> dict[Key, Figures]:
    """For counts, which a busy machine does not change."""
    with ThreadPoolExecutor(1 if KVM else os.cpu_count()) as pool:
        started = {name: pool.submit(job) for name, job in jobs.items()}
        return {name: future.result() for name, future in started.items()}


def column(runs: Mapping[Key, Figures], figure: str) -> list[float]:
    return [run[figure] for run in runs.values()]
