import subprocess
import sys

import pytest

from probes.bus_models import MAKERS
from tests.support.machine import PROJECT, T4, expect, replace_file, short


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


def install(folder, name, code):
    """Gives the folder to put on Python's path."""
    replace_file(folder / "site/plugin.py", code)
    replace_file(folder / "site/plugin-1.dist-info/METADATA", "Name: plugin\nVersion: 1\n")
    replace_file(folder / "site/plugin-1.dist-info/entry_points.txt", f"[accelscout.probes]\n{name} = plugin\n")
    return str(folder / "site")


CLAIMS = """
from probes import *
PCI = (PciMatch({vendor!r}, devices=({device!r},)),)
def read(host, cards):
    return Reading(tuple(Device({key!r}, name="Mine", pci=card.address) for card in cards))
"""


@pytest.mark.parametrize("vendor", MAKERS)
@pytest.mark.parametrize("takes_the_key", [True, False], ids=["key", "cards"])
def test_a_plugin_wins_over_a_vendor_that_is_read_from_the_bus(machine, tmp_path, vendor, takes_the_key):
    key = vendor if takes_the_key else "acme"
    pci_vendor, device = MAKERS[vendor].pci_vendor, next(iter(MAKERS[vendor].models))
    machine.plug("0000:3b:00.0", f"{pci_vendor}:{device}", driver="its-driver")
    site = install(tmp_path, key, CLAIMS.format(key=key, vendor=pci_vendor, device=device))
    wanted = {"vendor": key, "family": f"{key}-mine", "count": "1", "state": "ready"}
    expect(machine.labels(PYTHONPATH=site), wanted)
    if vendor == "aws":
        machine.run("capture", tmp_path / "saved", PYTHONPATH=site)
        expect(machine.labels("--replay", tmp_path / "saved"), wanted)


def test_cards_that_a_plugin_does_not_claim_stay_with_the_built_in_probe(machine, tmp_path):
    claimed, other, *_ = MAKERS["aws"].models
    machine.plug("0000:3b:00.0", f"1d0f:{claimed}", driver="neuron")
    machine.plug("0000:3c:00.0", f"1d0f:{other}", driver="neuron")
    site = install(tmp_path, "acme", CLAIMS.format(key="acme", vendor="1d0f", device=claimed))
    devices = machine.json("discover", PYTHONPATH=site)["devices"]
    assert {device["vendor"]: device["pci"] for device in devices} == {"acme": "0000:3b:00.0", "aws": "0000:3c:00.0"}


def test_a_plugin_that_breaks_keeps_its_cards_from_the_built_in_probe(machine, tmp_path):
    machine.plug("0000:3b:00.0", "1d0f:7064", driver="neuron")
    for code in (CLAIMS.format(key="acme", vendor="1d0f", device="7064"), "import a_module_that_is_missing"):
        site = install(tmp_path, "acme", code)
        machine.run("run", "--once", "--features-file", tmp_path / "features", code=None, PYTHONPATH=site)
    labels = dict(line.split("=") for line in (tmp_path / "features").read_text().splitlines() if line[0] != "#")
    expect(short(labels), {"count": "1", "family": "acme-mine", "state": "stale"})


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
    machine.plug("0000:3b:00.0", "ac3e:0001")
    machine.nvidia([T4])
    found = machine.json("discover", "--probe-timeout=3", code=1, PYTHONPATH=install(tmp_path, name, code))
    assert sorted(probe["status"] for probe in found["probes"] if probe["status"] != "absent") == ["failed", "ok"]
    assert found["labels"]["accelscout.io/vendor.nvidia.state"] == "ready"
