"""The presets against the lists that Debian ships: pci.ids, and libdrm's amdgpu.ids."""

import re
from pathlib import Path

import pytest

from presets import resolve
from presets.table import split_revision

PCI_IDS = Path("/usr/share/misc/pci.ids")
AMDGPU_IDS = Path("/usr/share/libdrm/amdgpu.ids")
SHARED_WITH_ANOTHER_CARD = {"10de:1e30", "10de:1e78"}  # Quadro RTX 6000 and 8000
NO_ACCELERATOR = r"NVSwitch|PCIe host"
ONLY_THE_CHIP = r"G[A-Z]\d+[A-Z]*|Navi \d+"


def lines_of(path, package):
    if not path.exists():
        pytest.skip(f"no {path}: install Debian's {package}")
    return path.read_text(errors="replace").splitlines()


@pytest.fixture(scope="module")
def names():
    """What pci.ids calls each `vendor:device`."""
    found = {}
    for line in lines_of(PCI_IDS, "pci.ids"):
        if vendor_line := re.match(r"([0-9a-f]{4})  ", line):
            pci_vendor = vendor_line[1]
        elif device_line := re.match(r"\t([0-9a-f]{4})  (.+)", line):
            found[f"{pci_vendor}:{device_line[1]}"] = device_line[2]
    return found


@pytest.fixture(scope="module")
def radeons():
    """The names in amdgpu.ids, by PCI id and revision. Discrete cards are 6xxx and 7xxx."""
    found = {}
    for line in lines_of(AMDGPU_IDS, "libdrm-common"):
        if row := re.match(r"([67]\w{3}),\s*(\w\w),\s*(.+)", line):
            found.setdefault((f"1002:{row[1].lower()}", row[2].lower()), []).append(row[3])
    return found


def test_each_id_is_the_product_that_pci_ids_names(presets, names, radeons):
    """For the Radeons that amdgpu.ids has, AMD's own list counts: pci.ids lumps their revisions together."""
    by_amd = {pci_id for pci_id, _ in radeons}
    checked, wrong = 0, {}
    for (vendor, pci_id), family in presets.pci_ids.items():
        is_radeon = vendor == "amd" and family not in presets.families and pci_id in by_amd
        if pci_id not in names or is_radeon or re.fullmatch(ONLY_THE_CHIP, names[pci_id]):
            continue
        checked += 1
        by_name = resolve(presets, vendor, names[pci_id]).family
        if by_name != family:
            wrong[pci_id] = names[pci_id], by_name, family
    assert checked > 80
    assert wrong == {}


def test_no_id_of_a_listed_family_is_missing(presets, names):
    vendors = {vendor.pci_vendor: vendor.key for vendor in presets.vendors.values()} | {"1da3": "intel"}
    known = {split_revision(pci_id)[0] for _, pci_id in presets.pci_ids} | SHARED_WITH_ANOTHER_CARD
    missing = {}
    for pci_id, name in names.items():
        vendor = vendors.get(pci_id[:4])
        if not vendor or pci_id in known or re.search(NO_ACCELERATOR, name):
            continue
        if resolve(presets, vendor, name).listed:
            missing[pci_id] = name
    assert missing == {}


def test_each_discrete_radeon_has_the_family_of_its_name_without_rocm(presets, radeons):
    wrong = {}
    for (pci_id, revision), spellings in radeons.items():
        bare = resolve(presets, "amd", None, pci_id, revision=revision).family
        if bare not in {resolve(presets, "amd", name).family for name in spellings}:
            wrong[pci_id, revision] = spellings, bare
    assert len(radeons) > 200
    assert wrong == {}
