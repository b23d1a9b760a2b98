"""Each folder under fixtures is a machine: a capture, and the labels that it must give.

The captures are in format 1, and stay as they are: they also show that stored captures keep opening.
"""

import pytest

from tests.support.machine import FIXTURES


@pytest.mark.parametrize(
    "folder", sorted(path.parent for path in FIXTURES.glob("*/capture.json")), ids=lambda it: it.name
)
def test_capture_gives_its_labels(machine, folder):
    done = machine.run("discover", "--replay", folder / "capture.json", "-o", "labels", code=None)
    assert done.stdout == (folder / "labels.txt").read_text()
