"""The three readers: the installed amdsmi wheel on a stand-in library, amd-smi, and sysfs."""

import json
import re
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.machine import PROJECT, compile_c, expect

CARD = "0000:20:00.0"


def install_amdsmi(machine, parts, major=26):
    source = (PROJECT / "tests/support/amdsmi_stand_in.c").read_text()
    wrapper = Path(find_spec("amdsmi").origin).with_name("amdsmi_wrapper.py").read_text()
    others = {name for name in re.findall(r"libamd_smi\.so'\]\.(\w+)", wrapper) if f" {name}(" not in source}
    (whole := machine.root / "amdsmi.c").write_text(
        source + "".join(f"int {name}() {{ return 2; }}\n" for name in others)
    )
    compile_c(
        "-shared", "-fPIC", f"-DPARTS={parts}", f"-DMAJOR={major}", "-o", machine.libraries / "libamd_smi.so", whole
    )


def static(addresses, device="74a1", mib=24574):
    asic = {"market_name": "AMD Radeon Graphics", "device_id": f"0x{device}"}
    vram = {"size": {"value": mib, "unit": "MB"}}
    gpus = [{"gpu": n, "asic": asic, "bus": {"bdf": address}, "vram": vram} for n, address in enumerate(addresses)]
    return {"amd-smi static --json": json.dumps(gpus)}


@pytest.mark.parametrize(("parts", "partitions"), [(1, None), (8, {"cpx": 8})])
def test_the_binding(machine, parts, partitions):
    machine.plug_amd(CARD, "74a1")
    install_amdsmi(machine, parts)
    (device,) = machine.json("discover")["devices"]
    wanted = {"name": "AMD Instinct MI300X", "driver": "6.14.14", "uuid": "amd-uuid-1", "memory_mib": 196592}
    expect(device, wanted | {"pci": CARD, "partitions": partitions})


def test_a_library_of_another_release_is_not_trusted(machine):
    machine.plug_amd(CARD, "74a1", product_name="From sysfs")
    install_amdsmi(machine, 1, major=25)
    expect(machine.labels(), {"product": "From-sysfs", "state": "ready"})


@pytest.mark.parametrize(
    ("addresses", "label"),
    [([CARD] * 2, "partition.dpx"), ([f"0000:20:00.{n}" for n in range(4)], "partition.qpx")],
    ids=["repeated", "made-up"],
)
def test_partitions_that_amd_smi_lists_as_gpus(machine, addresses, label):
    machine.plug_amd(CARD, "74a1")
    machine.answer(static(addresses))
    expect(machine.labels(), {"count": "1", "memory-mib": "196592", label: str(len(addresses))})


@pytest.mark.parametrize(
    ("device", "mode", "wanted"),
    [
        ("74a1", "CPX", 8),
        ("74a2", "CPX", 4),
        ("74a0", "CPX", 6),
        ("74a0", "TPX", 3),
        ("74a5", "DPX", 2),
        ("74a1", "SPX", 0),
    ],
)
def test_partitions_in_sysfs_follow_the_model(machine, device, mode, wanted):
    machine.plug_amd(CARD, device, current_compute_partition=mode)
    expect(machine.labels(), {"count": "1", f"partition.{mode.lower()}": str(wanted) if wanted else None})


def test_integrated_graphics_that_the_tool_lists_are_dropped(machine):
    machine.plug_amd(CARD, "75a3")
    machine.plug("0000:30:00.0", "1002:164e", "030000", "amdgpu")
    machine.answer(static([CARD, "0000:30:00.0"], "75a3", 294896))
    expect(machine.labels(), {"count": "1", "family": "amd-mi355x", "state": "ready"})


def test_sysfs_stands_in_for_a_broken_tool(machine):
    machine.plug_amd(CARD, "740f", 65520)
    machine.tool("amd-smi", "echo 'ImportError: no library' >&2; exit 1")
    expect(machine.labels(), {"family": "amd-mi210", "memory-mib": "65520", "state": "ready"})
