"""The accelerators that their PCI ids identify, so that no tool is needed. Each also has a row in the presets.

The ids are from the PCI ID Repository, AWS's Neuron driver and Google's `tpu-info`. A size that none of them gives
is left out.
"""

from typing import NamedTuple


class Model(NamedTuple):
    name: str | None
    memory_gib: int | None = None
    by_subsystem: dict[str, "Model"] | None = None  # for a device id that several models share


class Maker(NamedTuple):
    pci_vendor: str
    models: dict[str, Model]  # by device id


def _ids(devices: str, model: Model) -> dict[str, Model]:
    return dict.fromkeys(devices.split(), model)


MAKERS = {
    "aws": Maker(
        "1d0f",
        {
            **_ids("7064 7065 7066 7067", Model("Inferentia", 8)),
            "7264": Model("Inferentia2", 32),
            "7164": Model("Trainium", 32),
            "7364": Model("Trainium2", 96),
            **_ids("7564 7565", Model("Trainium3")),
        },
    ),
    "google": Maker(
        "1ae0",
        {
            # The sizes of these two are those of one of the chip's two cores.
            "0027": Model(None, by_subsystem={"004e": Model("TPU v2", 8), "004f": Model("TPU v3", 16)}),
            "005e": Model("TPU v4", 32),
            "0063": Model("TPU v5e", 16),
            "0062": Model("TPU v5p", 95),
            "006f": Model("TPU v6e", 32),
            "0076": Model("TPU 7x", 96),  # a chip of 192 GiB is two PCI functions, and so two devices
        },
    ),
    "enflame": Maker(
        "1e36",
        {
            **_ids("0001 0003", Model("T10")),
            "0002": Model("T11"),
            "0021": Model("T20", 32),
            "0022": Model("T20", 64),
            "0023": Model("T21", 32),
            "0024": Model("T21", 64),
            "8001": Model("I20"),
            "8011": Model("I10"),
            "8012": Model("I10L"),
            **_ids("8031 8032", Model("S6")),
            "c031": Model("S30"),
            "c032": Model("S90"),
            "c033": Model("S60G"),
            "c035": Model("S60"),
            "c041": Model("L300"),
            "c042": Model("L600"),
        },
    ),
    "qualcomm": Maker("17cb", {"a100": Model("Cloud AI 100")}),  # every model, whatever its memory
    "rebellions": Maker(
        "1eff",
        {
            # The second id of each is its SR-IOV function, which in a guest is the card.
            **_ids("1020 1021", Model("RBLN-CA2")),
            **_ids("1110 1111", Model("RBLN-CA11")),
            **_ids("1120 1121", Model("RBLN-CA12")),
            **_ids("1210 1211", Model("RBLN-CA21")),
            **_ids("1220 1221", Model("RBLN-CA22")),
            **_ids("1250 1251", Model("RBLN-CA25")),
            **_ids("2030 2031", Model("RBLN-CR03")),
            **_ids("2130 2131", Model("RBLN-CR13")),
            **_ids("2230 2231", Model("RBLN-CR23")),
        },
    ),
    "furiosa": Maker(
        "1ed2",
        {
            "0000": Model("Warboy"),
            "0001": Model("RNGD"),
            "0002": Model("RNGD-Plus"),
            "2222": Model("RNGD-S"),
        },
    ),
}
