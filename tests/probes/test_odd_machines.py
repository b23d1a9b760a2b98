import pytest

from tests.support.machine import H100, T4, expect

NOTHING = {"present": "false", "state": "ready", "count": "0"}


@pytest.mark.parametrize(
    ("pci_id", "pci_class"),
    [
        ("19e5:1711", "030000"),
        ("1a03:2000", "030000"),
        ("1002:164e", "030000"),
        ("1002:515e", "030000"),
        ("8086:a780", "030000"),
        ("10de:22a3", "068000"),
        ("10de:228b", "040300"),
        ("1d94:1456", "108000"),
        ("1ded:107f", "020000"),
    ],
)
def test_lookalikes(machine, pci_id, pci_class):
    machine.plug("0000:05:00.0", pci_id, pci_class)
    assert machine.labels() == NOTHING


def test_passed_through_cards_are_reported_apart(machine):
    machine.nvidia([H100])
    machine.plug("0000:05:00.0", "10de:2330", "030200", "vfio-pci")
    found = machine.json("discover")
    assert (len(found["devices"]), found["state"]) == (1, "ready")
    assert found["passthrough"] == [{"vendor": "nvidia", "pci": "0000:05:00.0", "pci_id": "10de:2330"}]


def test_virtual_functions_never_raise_the_count(machine):
    machine.nvidia([T4])
    for function in range(4, 8):
        machine.plug(f"0000:80:00.{function}", "10de:1eb8", "030200", "nvidia", parent="0000:80:00.0")
    expect(machine.labels(), {"count": "1", "state": "ready"})


def test_cards_with_no_driver_are_labelled_from_the_bus(machine):
    machine.plug("0000:05:00.0", "1da3:1020")
    expect(machine.labels(code=1), {"state": "unverified", "count": "1", "family": "intel-gaudi2", "product": None})


def test_a_card_that_its_driver_does_not_list_keeps_its_family(machine):
    machine.nvidia([H100])
    machine.plug("0000:05:00.0", "10de:1eb8", "030200", "nouveau")
    expect(
        machine.labels(), {"state": "degraded", "count": "1", "family.nvidia-t4": "true", "family.nvidia-t4.count": "0"}
    )


@pytest.mark.parametrize("pattern", ["nvidia-t4", "10DE:1EB8", "0x1eb8", "82:00.0", "00000000:82:00.0", "nvidia-t*"])
def test_exclude(machine, pattern):
    machine.nvidia([H100, H100, T4])
    expect(machine.labels("--exclude", pattern), {"count": "2", "family": "nvidia-h100", "state": "ready"})


def test_an_excluded_card_with_no_driver_is_no_fault(machine):
    machine.plug("0000:05:00.0", "10de:1ff2", "030000")
    assert machine.labels("--exclude", "10de:1ff2") == NOTHING


def test_the_bus_decides_whose_xpu_smi_it_is(machine):
    machine.become("synthetic-kunlun-p800")
    statuses = {probe["vendor"]: probe["status"] for probe in machine.json("discover")["probes"]}
    assert (statuses["kunlun"], statuses["intel"]) == ("ok", "absent")


def test_a_bus_that_cannot_be_read_is_not_an_empty_node(machine):
    assert "cannot read the PCI bus" in machine.refusal("discover", "--sysfs", machine.root / "nowhere")
