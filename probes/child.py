"""What a probe child does. All vendor code runs under these functions, and each returns JSON data."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from probes.bus import PciFunction
from probes.device import reading_to_json
from probes.errors import Cause, ProbeError
from probes.host import Host


def read(module: str, host: Host, cards: Sequence[PciFunction]) -> dict[str, Any]:
    """One probe's answer, whatever it raises."""
    try:
        return {"reading": reading_to_json(import_module(module).read(host, cards))}
    except ProbeError as error:
        return {"error": error.to_json()}
    except Exception as error:
        return {"error": ProbeError(Cause.CRASH, f"the probe raised {type(error).__name__}: {error}").to_json()}


def describe(module: str) -> dict[str, Any]:
    """Which cards a plugin claims."""
    plugin = import_module(module)
    if not callable(plugin.read):
        raise TypeError(f"{module}.read is not a function")
    return {"pci": [match._asdict() for match in plugin.PCI]}
