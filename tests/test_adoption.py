"""The two dist files, the examples, and each way of getting kmem into another project."""

import re
import shutil
from pathlib import Path

import pytest
from harness import BOTH_BUILDS, BUILD, run, start

FIXED = "kmalloc kzalloc kcalloc krealloc kmalloc_aligned krealloc_aligned kstrdup kfree ksize".split()
STRICT = "-Wall -Wextra -Wconversion -Werror -ffreestanding -mgeneral-regs-only -mno-red-zone -fno-stack-protector".split()
GNU99, C11 = "-std=gnu99", "-std=c11 -pedantic"
KERNEL, LARGE, PIE = "-fno-pic -mcmodel=kernel", "-fno-pic -mcmodel=large", "-fPIE"
FLAG_SETS = [f"-O0 {GNU99} {KERNEL}", f"-O0 {C11} {PIE}", f"-O1 {C11} {LARGE}", f"-O2 {GNU99} {PIE}"]
FLAG_SETS += [f"-O3 {C11} {KERNEL}", f"-Os {GNU99} {LARGE}"]


def compile_alone(compiler, flags, source, output):
    headers = run(compiler, "-print-file-name=include").stdout.strip()
    run(compiler, *STRICT, *flags.split(), "-nostdinc", "-isystem", headers, "-c", source, "-o", output)
    assert not run("nm", "-u", output).stdout
    assert not re.search(r"init_array|\.ctors", run("readelf", "-S", output).stdout)
    return set(run("nm", "-gj", "--defined-only", output).stdout.split())


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("flags", FLAG_SETS)
def test_dist_compiles_and_needs_nothing(tmp_path, compiler, flags):
    symbols = compile_alone(compiler, flags, BUILD / "dist/kmem.c", tmp_path / "kmem.o")
    assert {name for name in symbols if not name.startswith("kmem_")} == set(FIXED)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_debug_dist_compiles_and_needs_nothing(tmp_path, compiler, level):
    flags = f"{level} {C11} {KERNEL} -DKMEM_SINGLE_CPU=1"
    symbols = compile_alone(compiler, flags, BUILD / "debug/dist/kmem.c", tmp_path / "kmem.o")
    assert {name for name in symbols if not name.startswith(("kmem_", "__asan_"))} == set(FIXED)


def test_one_macro_renames_the_short_names(tmp_path):
    symbols = compile_alone("gcc", "-DKMEM_PREFIX=heap_", BUILD / "dist/kmem.c", tmp_path / "kmem.o")
    assert {name for name in symbols if not name.startswith("kmem_")} == {f"heap_{name}" for name in FIXED}


@pytest.mark.parametrize("build", BOTH_BUILDS, ids=["default", "debug"])
def test_dist_has_its_licence_and_keeps_to_its_macros(build):
    header = (build / "dist/kmem.h").read_text()
    for text in (header, (build / "dist/kmem.c").read_text()):
        assert re.search(r"kmem \d+\.\d+\.\d+.*Permission is hereby granted", text[:1000], re.S)
    assert all(name.startswith("KMEM_") for name in re.findall(r"^#define (\w+)", header, re.M))


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_attributes_let_compilers_warn(tmp_path, compiler):
    source = tmp_path / "user.c"
    source.write_text(
        '#include "kmem.h"\nvoid f(void *p) { krealloc(p, 8); }\n'
        "void lost(void); void g(void) { char *p = kmalloc(24); if (__builtin_object_size(p, 0) != 24) lost(); }\n"
    )
    result = run(compiler, "-O2", "-Wall", f"-I{BUILD}/dist", "-S", source, "-o", "-")
    assert "unused-result" in result.stderr and "lost" not in result.stdout


def boots(examples, kernel, *variables, env=None):
    run("make", "-C", examples, kernel, *variables, env=env)
    result = start(examples / kernel)
    assert result.fault(self_tests=False) is None and result.output.startswith("ok: "), result.output


@pytest.fixture
def examples(tmp_path):
    return Path(shutil.copytree("examples", tmp_path / "examples", ignore=shutil.ignore_patterns("*.o", "*.elf")))


@pytest.mark.parametrize("build", BOTH_BUILDS, ids=["default", "debug"])
@pytest.mark.parametrize("name", ["region", "hooks", "memory_map"])
def test_each_example_boots(examples, build, name):
    boots(examples, f"{name}.elf", f"DIST={build}/dist")


def test_an_example_boots_from_the_installed_files(examples, tmp_path):
    run("make", "install", f"DESTDIR={tmp_path}/root", "PREFIX=/opt/kmem")
    found = {"PKG_CONFIG_PATH": f"{tmp_path}/root/opt/kmem/lib/pkgconfig", "PKG_CONFIG_SYSROOT_DIR": f"{tmp_path}/root"}
    boots(examples, "region-installed.elf", env=found)


def test_an_example_boots_from_the_tarball_and_from_a_clone_of_it(examples, tmp_path):
    run("make", "package")
    run("tar", "-xf", max(BUILD.glob("kmem-*.tar.gz"), key=lambda path: path.stat().st_mtime), "-C", tmp_path)
    (source,) = tmp_path.glob("kmem-*")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "protocol.file.allow=always"]
    for step in (["init"], ["add", "."], ["commit", "-m", "Import"]):
        run(*git, *step, cwd=source)
    run("make", "dist", cwd=source)
    boots(source / "examples", "memory_map.elf")

    run(*git, "init", cwd=examples)
    run(*git, "submodule", "add", source.as_uri(), "kmem", cwd=examples)
    boots(examples, "region-submodule.elf", "SUBMODULE=kmem")


def test_the_porting_guide_quotes_the_examples():
    examples = "".join(path.read_text() for path in Path("examples").glob("*.[ch]*"))
    quotes = re.findall(r"^```(?:c|cpp)\n(.*?)^```", Path("docs/porting.md").read_text(), re.M | re.S)
    assert quotes and all(quote in examples for quote in quotes)


def test_the_api_page_has_every_call():
    header = Path("mm/kmem.h").read_text()
    calls = {*re.findall(r"\b(kmem_\w+)\(", header), *FIXED} - {"kmem_write_fn", "kmem_report_fn", "kmem_arena_refill"}
    assert not calls - set(re.findall(r"\w+", Path("docs/api.md").read_text()))


def test_a_missing_tool_is_named_with_its_package(tmp_path):
    for tool in "make sed find nproc awk cat cut xargs echo gcc ld python3 qemu-system-x86_64".split():
        (tmp_path / tool).symlink_to(shutil.which(tool))
    result = run("make", "run", env={"PATH": str(tmp_path)}, check=False)
    assert result.returncode and "nasm is missing: install the package nasm" in result.stderr
    assert re.search("these Debian packages: .*nasm", run("make", "setup", env={"PATH": str(tmp_path)}).stdout)
