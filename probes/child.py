"""The probe child: a job comes in on stdin, and one JSON answer goes out. All vendor code runs here."""

from __future__ import annotations

import json
import os
import signal
import sys
import time
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from probes.bus import PciFunction
from probes.device import reading_to_json
from probes.errors import Cause, ProbeError
from probes.host import Host
from probes.live_host import LiveHost


def main() -> None:
    job = json.load(sys.stdin)
    signal.alarm(int(job["deadline"] - time.monotonic()) + 5)  # ends a hang that outlives a killed agent
    with os.fdopen(os.dup(1), "w") as channel:
        os.dup2(2, 1)  # vendor libraries print to stdout
        json.dump(_describe(job["module"]) if job.get("describe") else _scan(job), channel)
    os._exit(0)  # vendor libraries hang and crash in their exit handlers


def read(module: str, host: Host, cards: Sequence[PciFunction]) -> dict[str, Any]:
    """One probe's answer as JSON data, whatever it raises."""
    try:
        return {"reading": reading_to_json(import_module(module).read(host, cards))}
    except ProbeError as error:
        return {"error": error.to_json()}
    except Exception as error:
        return {"error": ProbeError(Cause.CRASH, f"the probe raised {type(error).__name__}: {error}").to_json()}


def _scan(job: dict[str, Any]) -> dict[str, Any]:
    host = LiveHost(job["sysfs"], job["root"], job["deadline"])
    answer = read(job["module"], host, [PciFunction(*card) for card in job["cards"]])
    return answer | {"record": host.record} if job["record"] else answer


def _describe(module: str) -> dict[str, Any]:
    plugin = import_module(module)
    if not callable(plugin.read):
        raise TypeError(f"{module}.read is not a function")
    return {"pci": [match._asdict() for match in plugin.PCI]}
