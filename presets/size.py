"""A workload's default CPU and RAM, from the unit of its accelerator. The arithmetic is exact."""

import math
import re
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from presets.tiers import Tier
from presets.yaml_file import PresetsError

MAX_COUNT = 1_000_000
GIB = 1 << 30
# With overcommit the scheduler sees 100m for each core, and 128Mi for each Gi.
CPU_OVERCOMMIT, RAM_OVERCOMMIT = 10, 8
# Stricter than the parser, which takes NaN and would spend minutes on 1e999999999.
_NUMBER = r"\+?(\d{1,30}(\.\d{0,30})?|\.\d{1,30})"
_QUANTITY = _NUMBER + r"([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d{1,2})?"


class Resources(NamedTuple):
    """Kubernetes quantities."""

    cpu: str
    memory: str


class Size(NamedTuple):
    limits: Resources
    requests: Resources
    capped: tuple[str, ...]  # a sentence for each explicit value that was lowered


def size(
    tier: Tier,
    *,
    count: int | None = None,
    percent: str | int | Decimal | None = None,
    cpu: str | None = None,
    ram: str | None = None,
    overcommit: bool = True,
) -> Size:
    """Sizes `count` whole accelerators (default 1), or `percent` of one's memory. `cpu` and `ram` can only lower it.

    Shares round down to whole millicores and bytes, so that the shares of one card fit in its unit.
    Raises PresetsError, naming the argument that is wrong.
    """
    units, capped = _units(count, percent), list[str]()
    millicores, ram_bytes = (max(1, math.floor(units * unit)) for unit in (tier.cpu * 1000, tier.ram_gib * GIB))
    if cpu is not None:
        if (wanted := math.ceil(_quantity("cpu", cpu) * 1000)) > millicores:
            capped.append(f"cpu {cpu} is capped at {_cpu(millicores)}")
        millicores = min(millicores, wanted)
    if ram is not None:
        if (wanted := math.ceil(_quantity("ram", ram))) > ram_bytes:
            capped.append(f"ram {ram} is capped at {_memory(ram_bytes)}")
        ram_bytes = min(ram_bytes, wanted)
    limits = Resources(_cpu(millicores), _memory(ram_bytes))
    shared = Resources(_cpu(max(1, millicores // CPU_OVERCOMMIT)), _memory(max(1, ram_bytes // RAM_OVERCOMMIT)))
    return Size(limits, shared if overcommit else limits, tuple(capped))


def _units(count: int | None, percent: str | int | Decimal | None) -> Fraction:
    if percent is None:
        if count is not None and not 1 <= count <= MAX_COUNT:
            raise PresetsError(f"count must be from 1 to {MAX_COUNT:,}, not {count}")
        return Fraction(count or 1)
    if count is not None:
        raise PresetsError("give count or percent, not both")
    text = str(percent).strip().removesuffix("%")
    if not re.fullmatch(_NUMBER, text, re.ASCII) or not 0 < Decimal(text) <= 100:
        raise PresetsError(f"percent must be above 0 and at most 100, not {text[:40]!r}")
    return Fraction(Decimal(text)) / 100


def _quantity(title: str, text: str) -> Fraction:
    from kubernetes.utils import parse_quantity

    if not re.fullmatch(_QUANTITY, text.strip(), re.ASCII) or not (amount := parse_quantity(text.strip())):
        raise PresetsError(f"{title} must be a Kubernetes quantity above 0, such as 4, 500m or 8Gi, not {text[:40]!r}")
    return Fraction(amount)


def _cpu(millicores: int) -> str:
    return f"{millicores}m" if millicores % 1000 else str(millicores // 1000)


def _memory(count: int) -> str:
    shift, suffix = next(unit for unit in ((30, "Gi"), (20, "Mi"), (10, "Ki"), (0, "")) if not count % (1 << unit[0]))
    return f"{count >> shift}{suffix}"
