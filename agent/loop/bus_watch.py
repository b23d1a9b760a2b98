"""Notices a card or a driver binding come or go, for far less than it costs to read the bus."""

import logging
import time
from collections.abc import Sequence

from probes.bus import BusError, PciFunction, bus_signature, read_bus
from probes.catalog import Probe, wanted_by

SETTLE_SECONDS = 0.15  # cards and bindings come in bursts
MAX_SETTLES = 6
log = logging.getLogger(__name__)


class BusWatch:
    """Raises BusError at the start. Later, a bus that cannot be read keeps its last `functions`."""

    def __init__(self, sysfs: str, probes: Sequence[Probe]) -> None:
        self._sysfs, self._probes, self._failing = sysfs, probes, False
        self.functions: tuple[PciFunction, ...] = ()
        self._watched: list[str] = []
        self._signature: object = None
        self._read()

    def poll(self, thoroughly: bool = False) -> bool:
        """Whether `functions` changed."""
        before = self.functions
        try:
            for _ in range(MAX_SETTLES):
                if (signature := bus_signature(self._sysfs, self._watched)) == self._signature:
                    break
                self._signature, thoroughly = signature, True
                time.sleep(SETTLE_SECONDS)
            if thoroughly or self._failing:
                self._read()
            self._failing = False
        except BusError as error:
            if not self._failing:
                log.warning("%s; the labels stay as they are", error)
            self._failing = True
        return self.functions != before

    def _read(self) -> None:
        """The signature is taken first, so that a change during the read shows at the next poll."""
        for _ in range(MAX_SETTLES):
            self._signature = bus_signature(self._sysfs, self._watched)
            self.functions = read_bus(self._sysfs, wanted_by(self._probes))
            watched = sorted(function.address for probe in self._probes for function in probe.functions(self.functions))
            if watched == self._watched:
                return
            self._watched = watched
