"""`make setup`, on a machine whose PATH has almost nothing, and a stand-in for apt."""

import shutil
from pathlib import Path

import pytest
from harness import run

BASICS = "make sed find nproc awk cat cut xargs echo grep env ln".split()

# Like the real one, it installs nothing if one name is unknown.
APT_GET = """#!/bin/sh
[ "$1" = install ] || exit 0
for word; do
    case $word in install | -*) continue ;; esac
    grep -qx "$word" "$PATH/known" || exit 100
    packages="$packages $word"
done
for package in $packages; do
    echo "$package" >> "$PATH/installed"
    ln -s "$PATH/id" "$PATH/$package"
done
"""


class Machine:
    def __init__(self, folder):
        self.folder = folder
        self.add(*BASICS)

    def add(self, *tools):
        for tool in tools:
            (self.folder / tool).symlink_to(shutil.which(tool))

    def add_apt(self, *known):
        scripts = {"apt-get": APT_GET, "apt-cache": '#!/bin/sh\ncat "$PATH/known"', "id": "#!/bin/sh\necho 0"}
        for name, text in scripts.items():
            (self.folder / name).write_text(text)
            (self.folder / name).chmod(0o755)
        (self.folder / "known").write_text("".join(f"{name}\n" for name in known))

    def make(self, *goals):
        return run("make", *goals, env={"PATH": str(self.folder)}, check=False)

    def installed(self):
        return set((self.folder / "installed").read_text().split())


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_a_missing_tool_is_named_with_its_package(machine):
    machine.add("gcc", "ld", "python3", "qemu-system-x86_64")
    result = machine.make("run")
    assert result.returncode and "nasm is missing: install the package nasm" in result.stderr


@pytest.mark.parametrize("goals", [["run"], ["setup", "run"]])
def test_an_old_gcc_is_refused(machine, goals):
    machine.add("ld", "nasm", "python3", "qemu-system-x86_64")
    (machine.folder / "gcc").write_text("#!/bin/sh\necho 15.2.0")
    (machine.folder / "gcc").chmod(0o755)
    result = machine.make(*goals)
    assert result.returncode and "gcc is version 15.2.0: put GCC 16 or later" in result.stderr


def test_setup_without_apt_lists_the_packages(machine):
    assert "nasm" in machine.make("setup").stdout.split("these Debian packages:")[1].split()


def test_setup_beside_a_goal_installs_only_what_that_needs(machine):
    machine.add("gcc", "ld", "qemu-system-x86_64")
    machine.add_apt(*set(Path("tools/packages.sh").read_text().split()))
    # The stand-ins cannot build or boot, so the kernel counts as built and the boot is left out.
    result = machine.make("setup", "run", "--assume-old=build/kmem.elf", "BOOT=echo booted")
    assert machine.installed() == {"nasm", "python3"}
    assert result.returncode == 0 and "booted" in result.stdout


def test_an_unknown_package_is_named_and_does_not_stop_the_rest(machine):
    machine.add_apt("nasm", "mypy")
    result = machine.make("setup")
    assert machine.installed() == {"nasm", "mypy"}
    assert result.returncode and "install the package gdb" in result.stderr and "nasm" not in result.stderr
