"""What the compiler's output shows of the library: its layers, its size, its stack and its atomic instructions."""

import functools
import re
from pathlib import Path

import pytest
from harness import BUILD, run

DIST = BUILD / "dist/kmem.c"
KERNEL = "-ffreestanding -fno-stack-protector -mno-red-zone -mgeneral-regs-only -fno-pic -mcmodel=kernel".split()
KERNEL += ["-fno-asynchronous-unwind-tables", "-fcf-protection=none"]
SMP_PORT = ["-DKMEM_THIS_CPU()=(*(struct kmem_cpu *volatile *)4096)", '-DKMEM_INTERRUPT_OTHERS()=__asm__ volatile("int $32")']

# ---- Layers ----

SOURCES = re.findall(r'^#include "(\w+/\w+\.c)"', Path("mm/kmem.c").read_text(), re.M)
LAYERS = list(dict.fromkeys(source.split("/")[0] for source in SOURCES))


def height(path):
    return LAYERS.index(path.split("/")[0])


def test_the_layers_are_all_of_the_library():
    assert LAYERS == "port frame page supply heap cache policy debug api extras".split()
    assert set(SOURCES) == {f"{path.parent.name}/{path.name}" for path in Path("mm").glob("*/*.c") if path.parent.name != "hosted"}


def test_no_folder_includes_from_one_above():
    files = [path for layer in LAYERS for path in Path("mm", layer).iterdir()]
    includes = [(path, name) for path in files for name in re.findall(r'#include "\.\./(\w+/[\w.]+)"', path.read_text())]
    upward = [(path, name) for path, name in includes if height(name) > height(path.parent.name)]
    assert includes and not [(path, name) for path, name in upward if name != "policy/tuning.h"]


@pytest.mark.parametrize("debug", [0, 1], ids=["default", "debug"])
def test_no_folder_calls_one_above(tmp_path, debug):
    defined = set()
    for layer in LAYERS:
        folder = tmp_path / layer
        folder.mkdir()
        run("gcc", *KERNEL, f"-DKMEM_DEBUG={debug}", "-c", *Path("mm", layer).resolve().glob("*.c"), cwd=folder)
        objects = list(folder.glob("*.o"))
        defined |= set(run("nm", "-gj", "--defined-only", *objects).stdout.split())
        assert not set(run("nm", "-uj", *objects).stdout.split()) - defined, f"{layer}/ needs these from above"


# ---- Size ----


def test_a_kernel_with_one_region_links_little():
    run("make", "build/height-1.o")
    sections = re.findall(r"^\.(text|rodata|data|bss)\S* +(\d+)", run("size", "-A", BUILD / "height-1.o").stdout, re.M)
    code = sum(int(size) for kind, size in sections if kind == "text")
    data = sum(int(size) for kind, size in sections if kind != "text")
    assert 0 < code <= 20 * 1024 and 0 < data <= 32 * 1024


# ---- Atomic instructions ----


def functions_of(assembly):
    return dict(re.findall(r"^([\w.]+):\n(.*?)^\t\.size\t\1,", assembly, re.M | re.S))


def atomic_functions(assembly):
    return {name for name, body in functions_of(assembly).items() if re.search(r"\block\b|\bxchg.*\(", body)}


def test_one_cpu_pays_for_no_atomic_instruction(compiled):
    hits = {"kmalloc", "kfree", "kmem_pool_alloc", "kmem_pool_free"}
    assert "take_lock" in atomic_functions(compiled.with_suffix(".s").read_text())
    assembly = run("gcc", "-O2", *KERNEL, "-DKMEM_SINGLE_CPU=1", "-S", DIST, "-o", "-").stdout
    assert not (hits - set(functions_of(assembly))) and not (hits | {"take_lock", "drop_lock"}) & atomic_functions(assembly)


# ---- Stack ----

STACK_LIMIT = 1024
PAGE_CODE = "".join(path.read_text() for path in Path("mm/page").glob("*.c"))
REPORTS = r"report_|unlock_and_(send|refuse)|kmem_print_report"

# What each indirect call can reach, by the name that it is called through.
KERNELS_OWN = "shrink construct handler".split()
STORED = {
    "reclaim": "reclaim(_loans)?",
    "drain_cpu": "drain_some",
    "retire_objects": "retire_objects",
    "check_pools": "check_pools",
    "grow": "grow_and_take",
    "grow_after": "grow_after",
    "remap": "remap_block",
    "after_free": "idle_after_free",
    "bulk_merge": "bulk_merge",
    "bulk_step": "bulk_step",
    "review_haste": "haste_review",
    "plain": "roomy_alloc",
    "aligned": "roomy_aligned",
    "resize": "roomy_resize",
    "dispose": "roomy_free",
    "list_for": "roomy_list_for",
    "give_back_all": "idle_give_back_all",
    "settle_reserve": "reserve_settle",
    "capacity": "growth_capacity",
    "cut": "cut_(?!large)\\w+",
    "cut_large": "cut_large_block",
    "release": "release_(parked|leases)",
    "free": "free_pages",
    "merge_one": "merge_cached",
    "ask_shrinkers": "run_shrinkers",
    "offer": "offer_to_handler",
    "outwait": "outwait_flights",
    "map": "own_map",
    "unmap": "own_unmap",
    "protect": "own_protect",
    "move": "own_move",
    "take": "take_frames",
    "give": "give_frames_back",
    "write": "write_to_log",
    "begins": "count_pages",
    "ends": "count_free",
    "alloc": "alloc_then_count",
    "alloc_plainly": "alloc_counted",
    "count_resize": "resize_counted",
    "count_object": "count_object",
    "has_block": "has_block",
    "recall_frames": "recall_from",
    "is_in_hole": "is_in_hole",
    "back": "back_with_\\w+",
}
# These are arguments: the target is one whose address was taken by the nearest caller that took any.
PASSED = {
    "attempt": "(attempt|try)_\\w+",
    "work": "page_work_\\w+",
    "visit": "(print|draw|measure)_block|count_if_live|add_pinned|add_to_histogram",
    "step": "|".join(re.findall(r"(\w+)\(struct page_job \*job, uint64_t \*entry, size_t count", PAGE_CODE)),
}
NEVER_BELOW = {
    "reserve_refill": {"own_map"},  # only the kernel's hooks have a reserve
    "own_protect": {"reclaim"},  # changing rights takes no memory
    "own_map": {"count_pages", "frame_drop_shared"},  # the window's frames are neither counted as such, nor shared
    "own_unmap": {"count_free", "frame_drop_shared", "frame_let_go"},
    "own_move": {"count_free", "frame_drop_shared"},
    "tables_prune": {"frame_take_below"},  # its walk makes no table
    "allocate_slowly": {"alloc_bare"},  # it asks for no alignment
    "pages_disown": {"count_free", "frame_drop_shared"},
}


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    stem = tmp_path_factory.mktemp("compiled") / "kmem"
    run("gcc", "-O2", *KERNEL, *SMP_PORT, "-fcallgraph-info=su", "-S", DIST, "-o", stem.with_suffix(".s"))
    return stem


def jumped_to(body):
    """What a function reaches only by a tail call, once its own frame is gone."""
    return set(re.findall(r"\tj\w+\t(\w[\w.]*)", body)) - set(re.findall(r"\tcall\t(\w[\w.]*)", body))


class CallGraph:
    def __init__(self, stem):
        graph, assembly = stem.with_suffix(".ci").read_text(), stem.with_suffix(".s").read_text()
        lines = DIST.read_text().splitlines()
        self.frames = {name: int(size) for name, size in re.findall(r'node: { title: "(?:[^"]*:)?([\w.]+)".*\\n(\d+) bytes', graph)}
        self.unbounded = "(dynamic)" in graph
        self.direct = {name: set() for name in self.frames}
        self.indirect = {name: set() for name in self.frames}
        edge = r'sourcename: "(?:[^"]*:)?([\w.]+)" targetname: "(?:[^"]*:)?([\w.]+)"(?: label: "[^"]*:(\d+):(\d+)")?'
        for caller, callee, line, column in re.findall(edge, graph):
            if callee == "__indirect_call":
                # The place may be that of a call which has this one as an argument.
                statement = "".join(lines[int(line) - 1 : int(line) + 2])[int(column) - 1 :].split(";")[0]
                pointers = [name for name in re.findall(r"(\w+)\(", statement) if name in (*STORED, *PASSED, *KERNELS_OWN)]
                assert pointers, f"say above what this calls: {statement}"
                self.indirect[caller].add(pointers[0])
            else:
                self.direct[caller].add(callee)
        bodies = functions_of(assembly)
        self.jumps = {name: jumped_to(bodies.get(name, "")) for name in self.frames}
        self.takes = {name: set(re.findall(r"\$([\w.]+)", bodies.get(name, ""))) & set(self.frames) for name in self.frames}
        self.pointed_to = set().union(*self.takes.values(), re.findall(r"\.quad\t([\w.]+)", assembly)) & set(self.frames)
        self.public = set(re.findall(r"\.globl\t(\w+)", assembly)) & set(self.frames)

    @staticmethod
    def matching(pattern, names):
        return frozenset(name for name in names if re.fullmatch(pattern, name))

    def callees(self, name, passed):
        found = set(self.direct[name])
        for pointer in self.indirect[name] - set(KERNELS_OWN):
            found |= passed[pointer] if pointer in PASSED else self.matching(STORED[pointer], self.pointed_to)
        return {callee for callee in found if not re.match(REPORTS, callee)}

    @functools.cache
    def deepest(self, name, inherited=(frozenset(),) * len(PASSED), ruled_out=frozenset()):
        """The bytes, and the path. Recursion has no bound, and ends in a RecursionError."""
        passed = tuple(self.matching(pattern, self.takes[name]) or old for pattern, old in zip(PASSED.values(), inherited))
        ruled_out |= NEVER_BELOW.get(name.split(".")[0], set())
        paths = [(self.frames[name], f"{name}:{self.frames[name]}")]
        for callee in self.callees(name, dict(zip(PASSED, passed))) - ruled_out:
            own = 0 if callee in self.jumps[name] else self.frames[name]
            depth, path = self.deepest(callee, passed, ruled_out)
            paths.append((own + depth, f"{name}:{own} {path}"))
        return max(paths)


def test_no_call_uses_more_than_a_kibibyte_of_stack(compiled):
    graph = CallGraph(compiled)
    known = "|".join([*STORED.values(), *PASSED.values()])
    assert not graph.unbounded and len(graph.public) > 80
    unknown = " ".join(graph.pointed_to - graph.matching(known, graph.pointed_to))
    assert not unknown, "say above which call reaches these"
    depths = sorted((graph.deepest(name) for name in graph.public if not re.match(REPORTS, name)), reverse=True)
    print(*depths[:8], sep="\n")
    assert not "\n".join(f"{depth}: {path}" for depth, path in depths if depth > STACK_LIMIT)
