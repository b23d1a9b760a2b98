"""What `discover` says of a sick node, and flags that make no sense together."""

import pytest

from tests.support.machine import FAULTS, H100, SOUND


def test_check_fails_unless_the_node_is_ready(machine):
    machine.nvidia([H100 | SOUND, H100 | SOUND | FAULTS["memory-repair-pending"]])
    machine.run("discover", "--check")
    assert machine.refusal("discover", "--check", "--expect=8").endswith("degraded: nvidia: too-few (2 of 8)")
    machine.nvidia([H100 | SOUND, H100 | SOUND | FAULTS["memory-failed"]])
    machine.run("discover")
    assert "0000:81:00.0: memory-failed" in machine.refusal("discover", "--check")


def test_each_fault_is_shown_with_its_card_and_what_to_do(machine):
    machine.nvidia([H100 | SOUND | FAULTS["reset-required"], H100 | FAULTS["lost"]])
    shown = machine.run("discover").stdout
    assert "reset-required: 0000:80:00.0\n  try: drain the node, then reset" in shown
    assert "lost: 0000:81:00.0\n  try: drain and reboot" in shown
    assert [device["faults"] for device in machine.json("discover")["missing"]] == [["lost"]]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--node-name=n", "--condition=Ready"], "Kubernetes' own"),
        (["--node-name=n", "--condition=a b"], "expected a condition type"),
        (["--node-name=n", "--expect=eight"], "a whole number"),
        (["--node-name=n", "--vnpu-apply"], "needs --vnpu-layouts"),
        (["--features-file=f", "--condition=Fine"], "need the Node"),
    ],
)
def test_wrong_usage_of_run(machine, flags, cause):
    assert cause in machine.refusal("run", "--once", *flags, code=2)
