import subprocess
import sys

import pytest

from tests.support.machine import PROJECT, T4, expect, replace_file


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    flags = "--quiet", "--no-deps", "--no-build-isolation", "--no-index", f"--target={site}"
    subprocess.run([sys.executable, "-m", "pip", "install", *flags, PROJECT / "examples/plugin"], check=True)
    return str(site)


def test_a_package_adds_a_vendor(machine, example, tmp_path):
    machine.plug("0000:3b:00.0", "ac3e:0001")
    machine.answer({"acme-smi --list": "0000:3b:00.0,Acme X1,32768\n"})
    (presets := tmp_path / "presets.yaml").write_text("families: {acme-x1: medium}")
    wanted = {"vendor": "acme", "family": "acme-x1", "tier": "medium", "memory-mib": "32768", "state": "ready"}
    expect(machine.labels("--presets", presets, PYTHONPATH=example), wanted)
    machine.run("capture", tmp_path / "saved", PYTHONPATH=example)
    expect(machine.labels("--presets", presets, "--replay", tmp_path / "saved"), wanted)


HAS_CARD = "from probes import *\nPCI = (PciMatch('ac3e'),)\n"


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("acme", "import a_module_that_is_missing"),
        ("acme", "import os; os.abort()"),
        ("acme", "import time; time.sleep(60)"),
        ("acme", "PCI = 5\nread = print"),
        ("acme", HAS_CARD + "def read(host, cards): return 1 / 0"),
        ("acme", HAS_CARD + "def read(host, cards): return Reading((Device('acme', memory_mib='lots'),))"),
        ("nvidia", HAS_CARD + "read = print"),
    ],
    ids=["import-error", "crash", "hang", "wrong-shape", "raises", "wrong-reading", "taken-name"],
)
def test_a_broken_plugin_costs_only_itself(machine, tmp_path, name, code):
    replace_file(tmp_path / "site/broken.py", code)
    replace_file(tmp_path / "site/broken-1.dist-info/METADATA", "Name: broken\nVersion: 1\n")
    replace_file(tmp_path / "site/broken-1.dist-info/entry_points.txt", f"[accelscout.probes]\n{name} = broken\n")
    machine.plug("0000:3b:00.0", "ac3e:0001")
    machine.nvidia([T4])
    found = machine.json("discover", "--probe-timeout=3", code=1, PYTHONPATH=str(tmp_path / "site"))
    assert sorted(probe["status"] for probe in found["probes"] if probe["status"] != "absent") == ["failed", "ok"]
    assert found["labels"]["accelscout.io/vendor.nvidia.state"] == "ready"
