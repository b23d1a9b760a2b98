"""What a probe child does. All vendor code runs under these functions, and each returns JSON data."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from probes.bus import PciFunction
from probes.device import reading_to_json
from probes.errors import Cause, ProbeError
from probes.host import Host
from probes.pcie import with_bus_facts

Changes = tuple[tuple[str, ...], ...]  # each is the arguments of one call of the vendor's tool


def change(module: str, host: Host, changes: Changes) -> dict[str, Any]:
    """Has the vendor's module change its devices, and tells how that went, whatever it raises."""
    try:
        import_module(module).change(host, changes)
    except Exception as error:
        return {"change_error": _as_probe_error(error).to_json()}
    return {"change_error": None}


def read(module: str, host: Host, cards: Sequence[PciFunction]) -> dict[str, Any]:
    """One probe's answer, whatever it raises."""
    try:
        reading = import_module(module).read(host, cards)
        return {"reading": reading_to_json(with_bus_facts(host, cards, reading))}
    except Exception as error:
        return {"error": _as_probe_error(error).to_json()}


def describe(module: str) -> dict[str, Any]:
    """Which cards a plugin claims."""
    plugin = import_module(module)
    if not callable(plugin.read):
        raise TypeError(f"{module}.read is not a function")
    return {"pci": [match._asdict() for match in plugin.PCI]}


def _as_probe_error(error: Exception) -> ProbeError:
    if isinstance(error, ProbeError):
        return error
    return ProbeError(Cause.CRASH, f"the probe raised {type(error).__name__}: {error}")
