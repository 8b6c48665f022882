"""The two dist files: what they need from a kernel, and what they give it."""

import re
from pathlib import Path

import pytest
from harness import BOTH_BUILDS, BUILD, run

FIXED = "kmalloc kzalloc kcalloc krealloc kmalloc_aligned krealloc_aligned kstrdup kfree ksize".split()
STRICT = "-Wall -Wextra -Wconversion -Werror -ffreestanding -mgeneral-regs-only -mno-red-zone -fno-stack-protector".split()
GNU99, C11, C23 = "-std=gnu99", "-std=c11 -pedantic", "-std=c23 -pedantic"
KERNEL, LARGE, PIE = "-fno-pic -mcmodel=kernel", "-fno-pic -mcmodel=large", "-fPIE"
FLAG_SETS = [f"-O0 {GNU99} {KERNEL}", f"-O0 {C11} {PIE}", f"-O1 {C11} {LARGE}", f"-O2 {GNU99} {PIE}"]
FLAG_SETS += [f"-O3 {C11} {KERNEL}", f"-Os {GNU99} {LARGE}", f"-O2 {C23} {KERNEL}"]
DIST = BUILD / "dist/kmem.c"
COMPILERS = ["gcc", "clang-22"]

compilers = pytest.mark.parametrize("compiler", COMPILERS)
builds = pytest.mark.parametrize("build", BOTH_BUILDS, ids=["default", "debug"])


def compile_alone(compiler, flags, source, output, headers=None):
    headers = headers or run(compiler, "-print-file-name=include").stdout.strip()
    run(compiler, *STRICT, *flags.split(), "-nostdinc", "-isystem", headers, "-c", source, "-o", output)
    assert not run("nm", "-u", output).stdout
    assert not re.search(r"init_array|\.ctors", run("readelf", "-S", output).stdout)
    return set(run("nm", "-gj", "--defined-only", output).stdout.split())


@compilers
@pytest.mark.parametrize("flags", FLAG_SETS)
def test_dist_compiles_and_needs_nothing(tmp_path, compiler, flags):
    symbols = compile_alone(compiler, flags, DIST, tmp_path / "kmem.o")
    assert {name for name in symbols if not name.startswith("kmem_")} == set(FIXED)


@compilers
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_debug_dist_compiles_and_needs_nothing(tmp_path, compiler, level):
    flags = f"{level} {C11} {KERNEL} -DKMEM_SINGLE_CPU=1"
    symbols = compile_alone(compiler, flags, BUILD / "debug/dist/kmem.c", tmp_path / "kmem.o")
    assert {name for name in symbols if not name.startswith(("kmem_", "__asan_"))} == set(FIXED)


def test_one_macro_renames_the_short_names(tmp_path):
    symbols = compile_alone("gcc", "-DKMEM_PREFIX=heap_", DIST, tmp_path / "kmem.o")
    assert {name for name in symbols if not name.startswith("kmem_")} == {f"heap_{name}" for name in FIXED}


@builds
def test_dist_has_its_licence_and_keeps_to_its_macros(build):
    header = (build / "dist/kmem.h").read_text()
    for text in (header, (build / "dist/kmem.c").read_text()):
        assert re.search(r"kmem \d+\.\d+\.\d+.*Permission is hereby granted", text[:1000], re.S)
    assert all(name.startswith("KMEM_") for name in re.findall(r"^#define (\w+)", header, re.M))


@compilers
def test_the_attributes_let_compilers_warn(tmp_path, compiler):
    source = tmp_path / "user.c"
    source.write_text('#include "kmem.h"\nvoid f(void *p) { krealloc(p, 8); }\n')
    assert "unused-result" in run(compiler, "-Wall", f"-I{BUILD}/dist", source, "-S", "-o", "-").stderr


# ---- Any kernel's flags ----

WIDTHS = {8: "char", 16: "short", 32: "int", 64: "long"}
KERNELS_HEADERS = {
    "stddef.h": "typedef unsigned long size_t;\n#define NULL ((void *)0)\n",
    "stdbool.h": "#define bool _Bool\n#define true 1\n#define false 0\n",
    "stdarg.h": "typedef __builtin_va_list va_list;\n"
    + "".join(f"#define va_{name} __builtin_va_{name}\n" for name in ("start", "arg", "end")),
    "stdint.h": "typedef unsigned long uintptr_t;\n"
    + "".join(f"typedef signed {name} int{bits}_t;\ntypedef unsigned {name} uint{bits}_t;\n" for bits, name in WIDTHS.items()),
}


@builds
def test_a_kernels_own_few_headers_are_enough(tmp_path, build):
    for name, text in KERNELS_HEADERS.items():
        (tmp_path / name).write_text("#pragma once\n" + text)
    assert set(FIXED) <= compile_alone("gcc", f"-O0 {KERNEL}", build / "dist/kmem.c", tmp_path / "kmem.o", tmp_path)


@compilers
def test_intel_syntax_gives_the_same_code(tmp_path, compiler):
    def code(syntax):
        compile_alone(compiler, f"-O0 {KERNEL} -masm={syntax}", DIST, tmp_path / "kmem.o")
        return run("objdump", "-d", tmp_path / "kmem.o").stdout.splitlines()

    assert code("intel") == code("att")


GRANTED_BYTES = """
#include <string.h>
#include "kmem.h"

int main(void)
{
    static char memory[1 << 20];
    volatile size_t far = 3000;
    char *p;

    if (kmem_add_region(memory, sizeof memory) || !(p = kmalloc(41)) || ksize(p) <= 41)
        return 1;
    memset(p, 1, ksize(p));
    p[ksize(p) - 1] = 2;
    if (!(p = krealloc(p, 40000)) || !kmem_resize(p, 50000))
        return 2;
    memset(p, 3, 47000 + far);
    p[46999 + far] = 4;
    return kmem_check();
}
"""
IN_A_PROCESS = ["-DKMEM_CPU_ENTER()=0", "-DKMEM_CPU_LEAVE(token)=(void)token"]


def test_hardened_code_may_use_every_byte_that_it_is_granted(tmp_path):
    (tmp_path / "user.c").write_text(GRANTED_BYTES)
    run("gcc", *IN_A_PROCESS, "-c", DIST, cwd=tmp_path)
    for compiler in COMPILERS:
        for check in ("-D_FORTIFY_SOURCE=3", "-fsanitize=object-size -fsanitize-undefined-trap-on-error"):
            run(compiler, "-O2", *check.split(), f"-I{DIST.parent}", "user.c", "kmem.o", "-o", "user", cwd=tmp_path)
            run(tmp_path / "user")


GLOBAL_CONSTRUCTOR = """
#include "kmem.h"

struct Table {
    Table() : slots(static_cast<int *>(kmalloc(64))) { slots[3] = 1; }
    int *slots;
};

Table table;
"""


def test_cxx_global_constructors_link_under_the_sanitizer(tmp_path):
    (tmp_path / "user.cpp").write_text(GLOBAL_CONSTRUCTOR)
    sanitize = "-fsanitize=kernel-address --param asan-instrumentation-with-call-threshold=0 --param asan-stack=0 --param asan-globals=0"
    run("g++", *f"-O1 {KERNEL} -fno-exceptions {sanitize}".split(), f"-I{DIST.parent}", "-c", "user.cpp", cwd=tmp_path)
    needed = set(run("nm", "-uj", tmp_path / "user.o").stdout.split())
    given = compile_alone("gcc", f"-O0 {KERNEL}", BUILD / "debug/dist/kmem.c", tmp_path / "kmem.o")
    assert "__asan_before_dynamic_init" in needed and not needed - given


def test_the_api_page_has_every_call():
    header = Path("mm/kmem.h").read_text()
    calls = {*re.findall(r"\b(kmem_\w+)\(", header), *FIXED} - {"kmem_write_fn", "kmem_report_fn", "kmem_arena_refill"}
    assert not calls - set(re.findall(r"\w+", Path("docs/api.md").read_text()))
