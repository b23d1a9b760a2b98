import json
import resource
import subprocess
import sys

import pytest

from probes.scrub import scrub
from tests.support.machine import FIXTURES, H100, SCRIPTS


@pytest.mark.parametrize("init", ["ok", "!18", "hang"])
def test_a_capture_replays_to_the_same_result(machine, tmp_path, init):
    machine.become("synthetic-metax-sgpu")
    machine.nvidia([H100], init)
    machine.run("capture", tmp_path / "saved", "--probe-timeout=3")
    live = machine.json("discover", "--probe-timeout=3", code=None)
    replayed = machine.json("discover", "--replay", tmp_path / "saved", code=int(init != "ok"))
    assert (replayed["labels"], replayed["annotations"]) == (live["labels"], live["annotations"])


@pytest.mark.parametrize(
    "text",
    [
        "    SN        : SECRET\n",
        '{"serial_number": "SECRET", "name": "x"}',
        '"PCI Bus": "0000:06:00.0 --> SN: SECRET",',
        "| DevID | SN | Model |\n| 0 | SECRET | K200 |\n",
        "| NPU Chip | Process id | Process name |\n| 0 0 | 12 | SECRET |\n",
        "Card 0\n    Processes   :\n        Process : 0\n            cmdline : SECRET\n    PCI :\n",
    ],
)
def test_serial_numbers_and_process_lists_are_left_out(text):
    assert "SECRET" not in scrub(text)


@pytest.mark.parametrize("name", ["synthetic-nvidia-mig", "synthetic-ascend-a3", "synthetic-tenstorrent-n300"])
def test_replay_runs_nothing_and_reads_nothing_else(machine, name):
    path = FIXTURES / name / "capture.json"
    program = """
import sys
from probes.capture import replay_capture
def tell(event, details):
    opens = event == "open" and ".py" not in str(details[0])
    if opens or event.startswith(("subprocess", "ctypes", "socket", "os.exec", "os.fork")):
        print(details[0])
sys.addaudithook(tell)
assert any(finding.reading for finding in replay_capture(sys.argv[1]))
"""
    done = subprocess.run([sys.executable, "-B", "-c", program, path], capture_output=True, text=True, check=True)
    assert done.stdout == f"{path}\n"


def test_a_capture_cannot_name_code_to_load(machine, tmp_path):
    entry = {"plugin": {"pci": [{"vendor": "ac3e"}]}}
    bus = [{"address": "0000:01:00.0", "vendor": "ac3e", "device": "0001", "pci_class": "120000"}]
    (path := tmp_path / "capture").write_text(
        json.dumps({"accelscout_capture": 1, "bus": bus, "probes": {"this": entry}})
    )
    assert machine.json("discover", "--replay", path, code=1)["state"] == "unverified"  # importing `this` would print


FAULTS = {
    "is not a capture: Expecting value": lambda: "hello",
    "make one with": lambda: "[]",
    "capture format 2, and this release reads format 1": lambda: '{"accelscout_capture": 2}',
    "damaged capture": lambda: '{"accelscout_capture": 1, "bus": [{"address": "../x"}], "probes": {}}',
    "is not a capture: maximum recursion": lambda: "[" * 500_000,
    "limit of 1,000,000 values": lambda: "[" + "[]," * 10_000_000 + "[]]",
    "limit of 64 MiB": lambda: " " * ((64 << 20) + 1),
}


@pytest.mark.parametrize(("fault", "text"), FAULTS.items(), ids=FAULTS)
def test_a_bad_capture_is_refused_within_bounded_memory(machine, tmp_path, fault, text):
    (path := tmp_path / "capture").write_text(text())
    done = subprocess.run(
        [SCRIPTS / "accelscout", "discover", "--replay", path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (400 << 20, 400 << 20)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert fault in done.stderr
