"""The suite on the host, and real programs on the preloaded heap."""

import re
from pathlib import Path

import pytest
from harness import BOTH_BUILDS, BUILD, passed, run

builds = pytest.mark.parametrize("build", BOTH_BUILDS, ids=["default", "debug"])

SQL = """create table t(a, b);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 20000)
insert into t select i, printf('%d-%.*c', i * 7919 % 1000, i % 200, 'x') from n;
create index i on t(b); delete from t where a % 3 = 0;
select count(*), sum(length(b)), max(b) from t;"""
PERL = """my %h; $h{$_ * 7919 % 10007} .= "x" x ($_ % 90) for 1 .. 50000;
print join(",", map { length $h{$_} } sort keys %h), "\\n"; system("echo forked");"""
PROGRAMS = {
    "gcc": ["gcc", "-O1", "-S", "-Imm", "kernel/line.c", "-o", "-"],
    "sqlite3": ["sqlite3", ":memory:", SQL],
    "perl": ["perl", "-e", PERL],
    "xz": ["xz", "-T2", "-3", "--block-size=200000", "-c", BUILD / "kmem.elf"],
}


def preloading(build, **more):
    return {"LD_PRELOAD": str(build / "libkmem_preload.so"), **more}


@builds
@pytest.mark.parametrize("platform", ["hosted", "machine"])
def test_the_suite_under_asan_and_ubsan(build, platform):
    assert len(passed(run(build / f"{platform}-asan", "-real_machines").stdout)) > 80


def test_the_maps_of_real_machines():
    if not Path("../shared/maps").is_dir():
        pytest.skip("../shared/maps is absent")
    assert passed(run(BUILD / "machine-asan", "real_machines").stdout)


@builds
def test_threads_under_thread_sanitizer(build):
    # Under KMEM_DEBUG, kmem_check reads records that their owners are writing, by design.
    chosen = "smp" if build == BUILD else "smp,-grows"
    result = run("setarch", "-R", build / "hosted-tsan", chosen, env={"TSAN_OPTIONS": "halt_on_error=1"})
    assert len(passed(result.stdout)) >= 7


@builds
@pytest.mark.parametrize("program", PROGRAMS)
def test_real_programs_give_the_same_output(build, program):
    usual = run(*PROGRAMS[program], text=False)
    ours = run(*PROGRAMS[program], text=False, env=preloading(build))
    assert usual.stdout and (ours.stdout, ours.stderr) == (usual.stdout, usual.stderr)


@builds
def test_the_whole_malloc_family(build):
    assert "fragmentation" in run(BUILD / "libc-user", "family", env=preloading(build)).stderr


@builds
def test_fork_among_threads(build):
    assert not run(BUILD / "libc-user", "fork", env=preloading(build)).stderr


@pytest.mark.parametrize("limit", ["192M", "192 MiB", "196608k", "201326592"])
def test_the_limit_caps_memory(limit):
    assert run(BUILD / "libc-user", "limit", env=preloading(BUILD, KMEM_LIMIT=limit)).stdout == "191\n"


@pytest.mark.parametrize("limit", ["lots", "-1", "1.5G", "0"])
def test_a_bad_limit_is_refused(limit):
    result = run(BUILD / "libc-user", env=preloading(BUILD, KMEM_LIMIT=limit), check=False)
    assert result.returncode and "KMEM_LIMIT" in result.stderr


@pytest.mark.parametrize("build, misuse", [(BUILD, "double-free"), (BUILD / "debug", "double-free"), (BUILD / "debug", "overflow")])
def test_reports_on_the_host(build, misuse):
    result = run(BUILD / "libc-user", misuse, env=preloading(build), check=False)
    assert result.returncode == -6 and result.stderr.startswith(misuse.replace("-", " ") + " at 0x")
    assert re.search(r"found at\n +#0 \w+ main\+", result.stderr)
    assert bool(re.search(r"allocated at\n +#0 \w+ main\+", result.stderr)) == (build != BUILD)
