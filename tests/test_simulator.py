"""Fixed seeds of the simulator in tests/sim. `make simulate` runs fresh ones."""

import pytest
from harness import BOTH_BUILDS, BUILD, run

BATCHES = [(BUILD, first, 500) for first in range(0, 2000, 500)] + [(BUILD / "debug", first, 125) for first in (0, 125)]


@pytest.mark.parametrize("build, first, count", BATCHES, ids=lambda value: getattr(value, "name", value))
def test_the_contract_holds_on_every_schedule(build, first, count):
    assert f"{count} seeds from {first}, 0 with a finding" in run(build / "simulate", first, count).stdout


@pytest.mark.parametrize("build", BOTH_BUILDS, ids=lambda build: build.name)
def test_a_seed_replays_exactly(build):
    """A run ends by printing its next random number, which depends on every choice before it."""
    first, again = ([run(build / "simulate", seed).stdout for seed in range(20)] for _ in range(2))
    assert first == again
    assert len({output.split()[-1] for output in first}) == 20


@pytest.mark.parametrize("arguments", [[], ["-1"], ["1; true"], ["1", "many"]])
def test_a_seed_must_be_a_number(arguments):
    result = run(BUILD / "simulate", *arguments, check=False)
    assert result.returncode == 2 and "usage" in result.stderr
