"""The kernel under each loader and on each kind of machine, and the ways that it can fail."""

import random
import re

import pytest
from harness import BUILD, COUNTING, passed, run, self_tests, sparse_ram, start

KERNEL = BUILD / "kmem.elf"
FIRMWARE = {"bios": [], "uefi": ["-bios", "/usr/share/ovmf/OVMF.fd"]}


def free_kibibytes(output):
    return int(re.search(r"(\d+) KiB free", output)[1])


def make_iso(directory, commands):
    (directory / "tree/boot/grub").mkdir(parents=True)
    (directory / "tree/boot/grub/grub.cfg").write_text(commands + "\nboot\n")
    (directory / "tree/module").write_bytes(random.Random(1).randbytes(300000))
    iso = directory / "test.iso"
    run("grub-mkrescue", "--fonts=", "--locales=", "--themes=", "-o", iso, directory / "tree", f"/kmem.elf={KERNEL}")
    return iso


@pytest.mark.parametrize("firmware", FIRMWARE)
def test_the_iso_boots(firmware):
    assert "booted by GRUB" in self_tests(BUILD / "kmem.iso", "-m", "128M", *FIRMWARE[firmware])


@pytest.mark.parametrize("firmware", FIRMWARE)
@pytest.mark.parametrize("version", ["", "2"], ids=["multiboot1", "multiboot2"])
def test_each_multiboot_version_with_a_module_and_two_cpus(tmp_path, firmware, version):
    iso = make_iso(tmp_path, f"multiboot{version} /kmem.elf test=frame,boot_data,direct,stale\nmodule{version} /module a name")
    output = self_tests(iso, "-m", "128M", "-smp", 2, *FIRMWARE[firmware])
    assert "overwriting_every_low_frame_spares_the_boot_data" in passed(output)
    # Multiboot 1 has no way to pass the ACPI tables, which only a BIOS leaves where they can be found.
    assert ("2 CPUs" in output) == (firmware == "bios" or version == "2")


@pytest.mark.parametrize("size, mebibytes", [("8M", 8), ("128M", 128), ("8G", 8192), ("64G", 65536)])
def test_all_ram_is_used(size, mebibytes):
    output = self_tests(KERNEL, *sparse_ram(size), "-initrd", "LICENSE")
    assert free_kibibytes(output) > (mebibytes - 3) * 1024 * 0.999


def test_dirty_ram(tmp_path):
    (tmp_path / "junk").write_bytes(random.Random(2).randbytes(1 << 20) * 128)
    backend = f"memory-backend-file,id=r,size=128M,mem-path={tmp_path}/junk,share=off"
    self_tests(KERNEL, "-m", "128M", "-M", "pc,memory-backend=r", "-object", backend)


def test_a_map_with_holes(tmp_path):
    iso = make_iso(tmp_path, "cutmem 32M 40M\ncutmem 17M 18M\nmultiboot2 /kmem.elf")
    assert 115 * 1024 < free_kibibytes(self_tests(iso, "-m", "128M")) < 119 * 1024


@pytest.mark.parametrize("cpus", [2, 4, 8])
def test_many_cpus(cpus):
    output = self_tests(KERNEL, "-m", "256M", "-smp", cpus, append="" if cpus == 2 else "test=smp,timer")
    assert f"{cpus} CPUs" in output and not re.search(r"smp_\w+ # SKIP", output)


def test_sixty_four_cpus_start():
    output = self_tests(KERNEL, "-m", "256M", "-smp", 64, append="test=stale,another_cpu")
    assert "64 CPUs" in output and len(passed(output)) == 2


def test_the_stale_tlb_test_fails_without_the_shootdown():
    result = start(KERNEL, "-smp", 2, append="test=stale noshootdown")
    assert result.fault() == "the kernel failed" and "not ok 1 - smp_no_cpu_keeps" in result.output


def test_the_debug_build():
    output = self_tests(BUILD / "debug/kmem.elf", "-m", "512M", "-smp", 2)
    assert "needs DEBUG=1" not in output and "the_scan_copes_with_a_million_nodes" in passed(output)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_sanitizer(compiler):
    assert "sanitizer_sees_a_read_after_free" in passed(self_tests(BUILD / f"debug/sanitized-{compiler}.elf"))


@pytest.mark.parametrize("kernel", ["dist-our-port", "debug/dist-our-port"])
def test_the_suite_on_the_generated_file(kernel):
    assert len(passed(self_tests(BUILD / f"{kernel}.elf"))) > 80


def test_the_default_port_on_two_cpus():
    names = passed(self_tests(BUILD / "dist-default-port.elf", "-smp", 2))
    assert {"smp_private_work", "a_port_that_says_nothing_of_other_cpus_never_unmaps"} <= names


def test_interrupts_are_never_off_for_long():
    assert len(passed(self_tests(BUILD / "watched.elf", "-m", "1G", *COUNTING, append="test=latency"))) == 4


@pytest.mark.parametrize(
    "kind, cause, function",
    [
        ("divide", "divide error", "crash_run"),
        ("opcode", "invalid opcode", "crash_run"),
        ("null", "page fault", "crash_run"),
        ("window", "page fault", "crash_run"),
        ("protection", "general protection fault", "crash_run"),
        ("stack", "stack overflow", "recurse_for_ever"),
    ],
)
def test_an_exception_is_explained(kind, cause, function):
    result = start(KERNEL, append=f"crash={kind}")
    assert result.fault() == "the kernel failed"
    assert re.search(rf"^{cause} on CPU 0.*rax [0-9a-f]{{16}}.*#0 0x\w+ {function}.*#1 0x\w+ \w+", result.output, re.M | re.S)


@pytest.mark.parametrize(
    "kind, fault",
    [("hang", "the kernel hung"), ("triple-fault", "the machine reset: a triple fault"), ("silence", "the closing line is missing")],
)
def test_the_runner_sees_each_way_to_fail(kind, fault):
    result = run("tools/boot.py", "--timeout", 3 if kind == "hang" else 60, f"--append=crash={kind}", KERNEL, check=False)
    assert result.returncode == 1 and fault in result.stderr


def test_make_run_gives_files_and_lines():
    result = run("make", "run", "DEBUG=1", "ARGS=crash=double-free", check=False)
    assert result.returncode
    pattern = r"^double free at 0x.*found at\n +#0 \w+ faulty_site\S+ tests/suite/sites.c:\d+\n"
    assert re.search(pattern + r".*allocated at\n +#0 \w+ allocating_site.*freed at", result.stdout, re.M | re.S)


@pytest.mark.parametrize(
    "options, append, message",
    [
        (["-cpu", "qemu32"], "", "no long mode"),
        (["-cpu", "qemu64,-nx"], "", "no no-execute bit"),
        (["-m", "3M"], "", "too little RAM"),
        ([], "montior", "unknown option 'montior'"),
        ([], "test=%s%n", "no test's name matches '%s%n'"),
        ([], "seed=x", "seed needs a number"),
        ([], "record", "DEBUG=1"),
    ],
)
def test_a_boot_that_cannot_work_says_why(options, append, message):
    result = start(KERNEL, *options, append=append)
    assert result.fault() == "the kernel failed" and message in result.output
