"""Each report, from a kernel with the default port, must name the right file and line."""

import re
from pathlib import Path

import pytest
from harness import run, start

SOURCE = "tests/reports/kernel.c"
LINES = {
    mark[1]: f"{SOURCE}:{number}"
    for number, line in enumerate(Path(SOURCE).read_text().splitlines(), 1)
    if (mark := re.search(r"/\* at: (.*) \*/", line))
}
BUILDS = ["plain", "traced", "debug"]  # see reports.mk


def elf(build):
    return f"build/reports/{build}.elf"


def raw_log(build, case, status=35):
    result = start(elf(build), "-m", "32M", append=case, timeout=20)
    assert result.status == status, result.output
    return result.output


def log(build, case, status=35):
    return run("tools/symbolize.py", elf(build), input=raw_log(build, case, status)).stdout


def lines_under(heading, text):
    """The file and line of each frame after the heading."""
    frames = re.search(rf"{heading}.*\n((?:    .*\n)+)", text)
    assert frames, text
    return re.findall(r"\S+:\d+$", frames[1], re.M)


def marks(*names):
    return [LINES[name] for name in names]


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize(
    "case, kind, line",
    [("d", "double free", "second free"), ("i", "invalid free", "invalid free"), ("w", "wrong size", "sized free")],
)
def test_a_bad_free_names_its_line(build, case, kind, line):
    found = lines_under(f"{kind} at .*\n  found at", log(build, case))
    assert found == marks(line) if build == "plain" else found[:2] == marks(line, "main")


def test_addr2line_needs_no_adjustment():
    addresses = re.findall(r"#0 (0x\w+)", raw_log("debug", "d"))
    places = run("addr2line", "-e", elf("debug"), *addresses).stdout
    assert re.findall(rf"{SOURCE}:\d+", places) == marks("second free", "allocation", "first free")


def test_an_overflow_names_the_allocation():
    text = log("debug", "o")
    assert lines_under("overflow at .*\n  found at", text)[0] == LINES["overflow found"]
    assert lines_under("allocated at", text)[0] == LINES["short block"]


@pytest.mark.parametrize("build", BUILDS)
def test_a_guard_page_names_the_instruction(build):
    found = lines_under("this is its guard page\n  found at", log(build, "g"))
    assert found == marks("touch") if build == "plain" else found[:3] == marks("touch", "toucher", "main")


@pytest.mark.parametrize("build", BUILDS)
def test_a_stack_overflow_inside_kmalloc_is_reported(build):
    assert lines_under("block 0x.* of 4096 bytes: a stack overflow\n  found at", log(build, "s"))[0].startswith("mm/")


def test_a_lazy_stack_is_no_overflow():
    assert "the stack grew" in raw_log("single", "z", 33)


@pytest.mark.parametrize("build", ["traced", "debug"])
@pytest.mark.parametrize("case", "bmenr", ids=["unmapped", "misaligned", "straddling", "downward", "null"])
def test_a_broken_chain_ends_the_trace(build, case):
    text = log(build, case)
    assert lines_under("double free at .*\n  found at", text)[0] == LINES["second free"]
    assert re.search(r"#1 \w+ call_with", text) and "#2" not in text


def test_a_trace_goes_on_in_the_next_page():
    text = log("debug", "p")
    for heading, line in (("found at", "second free"), ("allocated at", "allocation"), ("freed at", "first free")):
        assert lines_under(heading, text)[:3] == marks(line, "next page", "main")


def test_each_byte_of_a_red_zone_is_checked():
    assert "each byte was noticed" in raw_log("debug", "y", 33)


def test_leaks_are_grouped_by_the_whole_trace_largest_first():
    text = log("debug", "l", 33)
    groups = ["4096 bytes in 1 mapping", "1000 bytes in 5 blocks", "700 bytes in 7 blocks", "64 bytes in 1 DMA buffer"]
    assert re.findall(r"^leak at \w+, (.*):", text, re.M) == groups
    expected = [["lost mapping"], ["wrapper", "five"], ["wrapper", "seven"], ["lost buffer"]]
    for group, names in zip(groups, expected):
        assert lines_under(f"{group}.*\n  allocated at", text)[: len(names)] == marks(*names)


HELD = {
    "300000 bytes in 3 blocks": "blocks",
    "28672 bytes in 7 frames": "frames",
    "20480 bytes in 1 mapping": "mapping",
    "8000 bytes in 1 block": "arena",
    "1000 bytes in 1 DMA buffer": "buffer",
    "64 bytes in 1 pool object": "object",
}


@pytest.mark.parametrize("build", ["traced", "debug"])
def test_usage_names_who_has_each_kind(build):
    text = log(build, "u", 33)
    assert re.findall(r"^\d+ bytes in .*", text, re.M) == list(HELD)
    for group, name in HELD.items():
        assert LINES[name] in lines_under(f"\n{group}", text)[:2]
    assert "\n  308000 bytes in 4 blocks\n" in text
    assert re.search(r"^blocks;.*example_main;print_usage;hold_some_of_each;wrapper 300000$", text, re.M)


def test_a_checkpoint_covers_each_kind():
    text = log("debug", "c", 33)
    assert re.findall(r"^leak at \w+, (.*):", text, re.M) == list(HELD)
    assert lines_under("7 frames.*\n  allocated at", text)[0] == LINES["frames"]


@pytest.mark.parametrize("build", BUILDS)
def test_a_failure_is_explained(build):
    text = log(build, "f", 33)
    assert lines_under(r"failed needed 2097\d\d\d bytes", text) == marks("hog")
    assert re.search(r"^why +too little is free\nlive +\d{8}.*\ncached +\d+\nfree +\d+.*\npinned +\d+", text, re.M)
    assert lines_under(r"\n\d{8} bytes in \d+ blocks", text)[0] == LINES["hog"]


def test_the_filter_keeps_other_lines_and_takes_a_slide():
    address = int(re.search(r"#0 (0x\w+)", raw_log("plain", "d"))[1], 16)
    noise = b"\xff\xfe booting\r\n    #1 0x10\n"
    slid = noise + b"    #0 %#x\r\n" % (address + 4096)
    output = run("tools/symbolize.py", "--slide=0x1000", elf("plain"), input=slid, text=False).stdout
    assert output.startswith(noise) and output.endswith(f"free_twice {LINES['second free']}\n".encode())
    assert "not an ELF file" in run("tools/symbolize.py", "LICENSE", check=False).stderr


def test_the_leak_scan_agrees_with_a_model():
    assert "200 layouts agree" in run("build/reports/reachability", 200).stdout


@pytest.mark.parametrize("case", ["edges", "bits", "chunks", "bare", "gap"])
def test_a_free_reads_only_headers_of_the_heap(case):
    result = run("build/reports/wild_pointers", case, check=False)
    assert result.returncode == 0, result.stderr
