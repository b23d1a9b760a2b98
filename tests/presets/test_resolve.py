import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from presets import PresetsError, explain, resolve


def test_the_table_has_91_families_in_their_tiers(presets):
    assert Counter(row.tier for row in presets.listed()) == {"small": 15, "medium": 42, "large": 10, "xlarge": 24}


def test_every_id_and_alias_resolves_to_its_own_family(presets):
    """So no family hides another whose name it starts: L4, L40 and L40S."""
    for family in presets.families:
        assert resolve(presets, family.partition("-")[0], family).family == family
    for vendor, aliases in presets.aliases.items():
        for alias, family in aliases.items():
            assert resolve(presets, vendor, f"{' '.join(alias)} OAM").family == family


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("nvidia   h100   nvl", "nvidia-h100"),
        ("NVIDIA A100", "nvidia-a100"),
        ("A100-SXM-80 GB", "nvidia-a100-80gb"),
        ("NVIDIA A100-SXM4-40GB MIG 3g.20gb", "nvidia-a100-40gb"),
        ("Tesla_V100S_PCIE_32GB", "nvidia-v100s"),
        ("Tesla PG503-216", "nvidia-v100-32gb"),
        ("GV100GL [Tesla PG500-216]", "nvidia-v100-32gb"),
        ("GeForce RTX4090D", "nvidia-rtx-4090"),
        ("GA102GL [RTX A6000]", "nvidia-rtx-a6000"),
        ("AMD Instinct MI300X VF", "amd-mi300x"),
        ("AMD Instinct MI250X / MI250", "amd-mi250"),
        ("Advanced Micro Devices, Inc. [AMD/ATI] Aldebaran/MI200 [Instinct MI210] [1002:740f]", "amd-mi210"),
        ("Intel Corporation Ponte Vecchio XT [Data Center GPU Max 1550] [8086:0bd5]", "intel-max-1550"),
        ("Ascend 910B4-1", "ascend-910b4"),
        ("Snt3P3", "ascend-310p3"),
        ("MetaX C500", "metax-mxc500"),
        ("MXC500", "metax-mxc500"),
        ("HL-225D", "intel-gaudi2"),
        ("Gaudi 3", "intel-gaudi3"),
        ("ZW-M890P", "thead-ppu-zwm890"),
        ("DCU K100-AI", "hygon-k100"),
    ],
)
def test_listed_spellings(presets, name, family):
    meaning = explain(presets, name)
    assert (meaning.family, meaning.listed) == (family, True)


@pytest.mark.parametrize(
    ("names", "family"),
    [
        (["NVIDIA H20", "h20"], "nvidia-h20"),
        (["NVIDIA GeForce RTX 3090 Ti", "RTX3090Ti"], "nvidia-rtx-3090-ti"),
        (["NVIDIA RTX PRO 6000 Blackwell Server Edition", "RTX 6000 Pro"], "nvidia-rtx-pro-6000-blackwell"),
        (["NVIDIA RTX 6000D"], "nvidia-rtx-6000d"),
        (["NVIDIA A10-4Q"], "nvidia-a10-4q"),
        (["NVIDIA GeForce RTX 4090 Laptop GPU"], "nvidia-rtx-4090-laptop-gpu"),
        (["AMD Instinct MI100", "Arcturus GL-XL"], "amd-mi100"),
        (
            ["NVIDIA RTX Pro 6000 Blackwell DC-4-48Q", "NVIDIA RTX Pro 6000 Blackwell DC-4-48Q MIG 4g.48gb"],
            "nvidia-rtx-pro-6000-blackwell-dc-4-48q",
        ),
        (["Radeon RX 6800", "Radeon RX6800", "Navi 21 [Radeon RX 6800/6800 XT / 6900 XT]"], "amd-rx-6800"),
        (["AMD Radeon RX 580 Series", "Radeon RX 580"], "amd-rx-580-series"),
        (["Intel(R) Arc(TM) B580 Graphics", "Arc B580", "Battlemage G21 [Arc B580]"], "intel-arc-b580-graphics"),
        (["Arc Pro B70 Graphics", "Intel(R) Graphics [0xe223]"], "intel-arc-pro-b70-graphics"),
        (["Intel(R) Data Center GPU Flex 170", "Intel Flex Series 170"], "intel-flex-170"),
        (["R200", "R200-PF"], "kunlun-r200"),
        (["MetaX N260", "MXN260"], "metax-mxn260"),
        (["310Pvir01"], "ascend-310pvir01"),
        (["MLU"], "cambricon-mlu"),
        (["n300 L", "Wormhole"], "tenstorrent-wormhole"),
    ],
)
def test_unlisted_hardware_has_one_id_for_all_its_spellings(presets, names, family):
    assert {(it.family, it.tier.name) for it in (explain(presets, name) for name in names)} == {(family, "fallback")}


@pytest.mark.parametrize(
    ("vendor", "name", "pci_id", "family"),
    [
        ("amd", "AMD Radeon Graphics", "1002:75a3", "amd-mi355x"),
        ("amd", "AMD Instinct MI300X", "1002:74a5", "amd-mi325x"),
        ("amd", "AMD INSTINCT MI250X (MCM) OAM", "1002:740c", "amd-mi250x"),
        ("amd", "AMD INSTINCT MI200", "1002:740c", "amd-mi250"),
        ("nvidia", "NVIDIA PG509-210", "10de:20b2", "nvidia-a100-80gb"),
        ("nvidia", "NVIDIA L20X", "10de:2335", "nvidia-l20x"),
        ("nvidia", "GRID T4-16Q", "10de:1eb8", "nvidia-grid-t4-16q"),
        ("nvidia", None, "10de:1e30", "nvidia-unknown"),
        ("intel", "Intel(R) Graphics [0x0bd5]", None, "intel-max-1550"),
        ("ascend", None, "19e5:d802", "ascend-unknown"),
    ],
)
def test_when_a_pci_id_decides(presets, vendor, name, pci_id, family):
    assert resolve(presets, vendor, name, pci_id).family == family


@pytest.mark.parametrize(
    ("pci_id", "revision", "family"),
    [
        ("1002:7449", None, "amd-pro-w7800-48gb"),
        ("1002:7449", "00", "amd-pro-w7800-48gb"),
        ("1002:73bf", "c1", "amd-rx-6800-xt"),
        ("1002:73bf", "c3", "amd-rx-6800"),
        ("1002:66a1", "06", "amd-pro-vii"),
        ("1002:66a1", "01", "amd-mi60-mi50"),
    ],
)
def test_a_radeon_has_one_family_whatever_names_it(presets, pci_id, revision, family):
    names = [None, "AMD Radeon Graphics", "0x1002", "Navi 21 [Radeon RX 6800/6800 XT / 6900 XT]"]
    assert {resolve(presets, "amd", name, pci_id, revision=revision).family for name in names} == {family}


def test_a_shared_id_with_no_known_revision_goes_by_the_name_and_never_guesses(presets):
    for revision in (None, "ee"):
        assert resolve(presets, "amd", "Radeon RX 6900 XT", "1002:73bf", revision=revision).family == "amd-rx-6900-xt"
        assert resolve(presets, "amd", None, "1002:73bf", revision=revision).family == "amd-unknown"
    assert resolve(presets, "amd", "Radeon Pro VII", "1002:66a1").family == "amd-pro-vii"


def test_a_product_has_the_same_id_by_name_as_by_pci_id(presets):
    for (vendor, _), family in presets.pci_ids.items():
        assert resolve(presets, vendor, family).family == family


def test_a_guest_is_unlisted_even_under_the_cards_name(presets):
    assert resolve(presets, "nvidia", "NVIDIA A10", "10de:2236", virtual=True).family == "nvidia-a10-vgpu"


def test_series(presets):
    wanted = {"310P1": "ascend-310p", "910B2C": "ascend-910b", "910B": None, "Ascend910_9372": "ascend-910c"}
    wanted |= {"Ascend950XY": "ascend-950", "310Pvir01": None}
    assert {name: resolve(presets, "ascend", name).series for name in wanted} == wanted
    assert resolve(presets, "ascend", None, "19e5:d803").series == "ascend-910c"


def test_a_name_with_no_vendor_asks_for_one(presets):
    with pytest.raises(PresetsError, match="give --vendor"):
        explain(presets, "Frobnicator 9")


@given(name=st.text(max_size=250))
def test_any_name_has_a_valid_id(presets, name):
    for vendor in presets.vendors:
        family = resolve(presets, vendor, name).family
        assert re.fullmatch(rf"{vendor}(-[a-z0-9]+)+", family)
        assert len(family) <= 40


def test_ids_that_are_cut_or_not_ascii_do_not_collide(presets):
    names = [f"Some Very Long Name Of A Future Accelerator Revision {n}" for n in range(200)] + ["显卡一", "显卡二"]
    assert len({resolve(presets, "nvidia", name).family for name in names}) == len(names)
