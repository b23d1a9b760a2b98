"""What can be wrong with a device, and how bad each fault is. The codes are stable: alerts and runbooks name them."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Literal

Health = Literal["ok", "unknown", "warning", "failed"]
HEALTHS: tuple[Health, ...] = ("ok", "unknown", "warning", "failed")  # from best to worst


class Fault(StrEnum):
    LOST = "lost"
    NOT_IN_DRIVER = "not-in-driver"
    VANISHED = "vanished"
    RESET_REQUIRED = "reset-required"
    MEMORY_FAILED = "memory-failed"
    FABRIC_ERROR = "fabric-error"
    VENDOR_FAILED = "vendor-failed"
    VENDOR_WARNING = "vendor-warning"
    MEMORY_REPAIR_PENDING = "memory-repair-pending"
    UNCORRECTABLE_ERRORS = "uncorrectable-errors"
    FABRIC_WAITING = "fabric-waiting"
    LINKS_DOWN = "links-down"
    NARROW_LINK = "narrow-link"

    @property
    def health(self) -> Health:
        return "warning" if self in _WARNINGS else "failed"


_WARNINGS = {
    Fault.VENDOR_WARNING,
    Fault.MEMORY_REPAIR_PENDING,
    Fault.UNCORRECTABLE_ERRORS,
    Fault.FABRIC_WAITING,
    Fault.LINKS_DOWN,
    Fault.NARROW_LINK,
}
# A probe may give a bad health and no code for it. That is the tool's own verdict.
VERDICTS: dict[Health, Fault] = {"warning": Fault.VENDOR_WARNING, "failed": Fault.VENDOR_FAILED}


def worst(healths: Iterable[Health]) -> Health:
    return max(healths, key=HEALTHS.index, default="unknown")
