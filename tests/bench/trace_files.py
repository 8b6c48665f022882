"""Finding traces and unpacking them."""

from __future__ import annotations

import gzip
import lzma
import os
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

OUT = Path("build/bench")
YOURS = os.environ.get("TRACE")


def unpack(source: Path) -> Path:
    """A copy, decompressed and known to parse, under a name that QEMU's options can hold."""
    target = OUT / (re.sub(r"[^\w-]", "_", source.name.split(".")[0]) + ".trace")
    try:
        data = source.read_bytes()
        data = lzma.decompress(data) if data.startswith(b"\xfd7zXZ") else data
        target.write_bytes(gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data)
    except (OSError, EOFError, lzma.LZMAError) as error:
        sys.exit(f"{source}: {error}")
    parsed = subprocess.run(["build/bench-host", "parse", target], capture_output=True, text=True, check=False)
    if parsed.returncode:
        sys.exit(f"{source}: {parsed.stderr.split(': ', 1)[-1].strip()}")
    return target


@cache
def trace_sets() -> dict[str, list[Path]]:
    if YOURS:
        return {"your trace": [unpack(Path(YOURS))]}
    traces = Path("tests/bench/traces")
    return {kind: [unpack(path) for path in sorted(traces.glob(f"{kind}-*"))] for kind in ("linux", "app", "more", "held")}


def all_traces() -> list[Path]:
    return [trace for traces in trace_sets().values() for trace in traces]


def main_traces() -> list[Path]:
    """The Linux traces, or yours."""
    return next(iter(trace_sets().values()))


def malloc_lab() -> list[Path]:
    paths = [] if YOURS else sorted(Path("../shared/traces/malloclab").glob("*-bal.rep*"))
    if not paths and not YOURS:
        print("\nSkipped the malloc-lab traces: ../shared/traces/malloclab is absent.")
    return [unpack(path) for path in paths]


def opening_of(trace: Path, lines: int) -> Path:
    target = trace.with_suffix(".opening")
    target.write_bytes(b"".join(trace.read_bytes().splitlines(keepends=True)[:lines]))
    return target
