"""NVML stays closed in a confidential guest, where the last close can disable a card."""

import socket

import pytest

from tests.support.machine import H100, expect, replace_file

FEATURES = "cpu:type:x86,ven0000fam0006mod008F:feature:,0000,0001,0110,{},0120\n"
SIGNS = {
    "tdx-device": ("class/misc/tdx_guest/dev", "10:121"),
    "sev-device": ("class/misc/sev-guest/dev", "10:122"),
    "tdx-before-its-module-loads": ("devices/system/cpu/modalias", FEATURES.format("0116")),
    "sev-before-its-module-loads": ("devices/platform/sev-guest/modalias", "platform:sev-guest"),
}


@pytest.fixture
def discover(machine):
    machine.nvidia([H100] * 2)
    return lambda *flags, code=0: machine.json("discover", "--host-root", machine.root, *flags, code=code)


def show(machine, path, text):
    replace_file(machine.sysfs / path, text)


@pytest.mark.parametrize("sign", SIGNS)
def test_a_guest_is_labelled_from_the_bus(machine, discover, sign):
    show(machine, *SIGNS[sign])
    found = discover(code=1)
    assert machine.nvml_callers() == []
    assert found["reason"] == "nvidia: confidential-guest"
    expect(found["labels"], {"accelscout.io/family": "nvidia-h100", "accelscout.io/count": "2"})


def test_a_host_of_confidential_guests_is_not_one(machine, discover):
    show(machine, "class/misc/sev/dev", "10:123")
    show(machine, "devices/system/cpu/modalias", FEATURES.format("0117"))
    assert discover()["state"] == "ready"


def test_the_operator_can_vouch_for_the_daemon(machine, discover):
    show(machine, *SIGNS["tdx-device"])
    assert discover("--open-confidential-gpus")["state"] == "ready"


@pytest.mark.parametrize("root", [".", "run/nvidia/driver", "opt/driver"])
def test_nvml_is_called_once_the_daemon_has_its_socket(machine, discover, monkeypatch, root):
    show(machine, *SIGNS["sev-device"])
    folder = machine.root / root / "run/nvidia-persistenced"
    folder.mkdir(parents=True)
    assert discover("--driver-root=/opt/driver", code=1)["state"] == "unverified"
    monkeypatch.chdir(folder)  # a socket's path can only be short
    with socket.socket(socket.AF_UNIX) as daemon:
        daemon.bind("socket")
        assert discover("--driver-root=/opt/driver")["state"] == "ready"


def test_a_capture_of_a_guest_leaves_nvml_closed_and_replays_the_reason(machine, tmp_path):
    machine.nvidia([H100])
    show(machine, *SIGNS["tdx-device"])
    machine.run("capture", tmp_path / "capture", "--host-root", machine.root, code=None)
    assert machine.nvml_callers() == []
    assert machine.json("discover", "--replay", tmp_path / "capture", code=1)["reason"] == "nvidia: confidential-guest"
