"""CI does not fuzz. It gives each target its seeds, whole and cut short, so that none falls behind the code."""

import pytest

from tests.fuzz.targets import all_targets

TARGETS = all_targets()


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_raises_nothing_on_its_seeds(name, tmp_path):
    target = TARGETS[name]
    assert target.seeds
    for seed in target.seeds:
        for text in (seed, seed[: len(seed) // 2], ""):
            (tmp_path / "input").write_text(text)
            target.call(tmp_path / "input")
