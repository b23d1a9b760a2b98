"""A workload's default CPU and RAM, from the unit of its accelerator. The arithmetic is exact.

The chart's sizing policy does the same sums in the API server, and a test holds the two together.
"""

import math
import re
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from presets.quantity import NUMBER, cpu_text, memory_text, read_quantity
from presets.tiers import Tier
from presets.yaml_file import PresetsError

MAX_COUNT = 1_000_000
GIB = 1 << 30
# With overcommit the scheduler sees 100m for each core, and 128Mi for each Gi.
CPU_OVERCOMMIT = 10
RAM_OVERCOMMIT = 8


class Resources(NamedTuple):
    """Kubernetes quantities."""

    cpu: str
    memory: str


class Size(NamedTuple):
    limits: Resources
    requests: Resources
    capped: tuple[str, ...]  # a sentence for each explicit value that was lowered


class Unit(NamedTuple):
    """The CPU and RAM of one accelerator. Unlike a tier's, an InstanceType's need not be whole cores and Gi."""

    millicores: int
    ram_bytes: int

    @classmethod
    def parse(cls, cpu: str, ram: str) -> "Unit":
        """Rounds up, as Kubernetes does. Raises PresetsError."""
        return cls(millicores=_millicores(cpu), ram_bytes=_bytes(ram))


def size(
    tier: Tier | Unit,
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
    unit = tier if isinstance(tier, Unit) else Unit(millicores=tier.cpu * 1000, ram_bytes=tier.ram_gib * GIB)
    units = _units(count, percent)
    cpu_cap = max(1, math.floor(units * unit.millicores))
    ram_cap = max(1, math.floor(units * unit.ram_bytes))
    cpu_wanted = cpu_cap if cpu is None else _millicores(cpu)
    ram_wanted = ram_cap if ram is None else _bytes(ram)

    capped = []
    if cpu_wanted > cpu_cap:
        capped.append(f"cpu {cpu} is capped at {cpu_text(cpu_cap)}")
    if ram_wanted > ram_cap:
        capped.append(f"ram {ram} is capped at {memory_text(ram_cap)}")

    millicores = min(cpu_wanted, cpu_cap)
    ram_bytes = min(ram_wanted, ram_cap)
    limits = Resources(cpu=cpu_text(millicores), memory=memory_text(ram_bytes))
    overcommitted = Resources(
        cpu=cpu_text(max(1, millicores // CPU_OVERCOMMIT)),
        memory=memory_text(max(1, ram_bytes // RAM_OVERCOMMIT)),
    )
    return Size(limits=limits, requests=overcommitted if overcommit else limits, capped=tuple(capped))


def _units(count: int | None, percent: str | int | Decimal | None) -> Fraction:
    if percent is None:
        if count is not None and not 1 <= count <= MAX_COUNT:
            raise PresetsError(f"count must be from 1 to {MAX_COUNT:,}, not {count}")
        return Fraction(count or 1)
    if count is not None:
        raise PresetsError("give count or percent, not both")
    text = str(percent).strip().removesuffix("%")
    if not re.fullmatch(NUMBER, text, re.ASCII) or not 0 < Decimal(text) <= 100:
        raise PresetsError(f"percent must be above 0 and at most 100, not {text[:40]!r}")
    return Fraction(Decimal(text)) / 100


def _millicores(cpu: str) -> int:
    return math.ceil(_above_zero("cpu", cpu) * 1000)


def _bytes(ram: str) -> int:
    return math.ceil(_above_zero("ram", ram))


def _above_zero(title: str, text: str) -> Fraction:
    try:
        amount = read_quantity(text)
    except ValueError:
        amount = Fraction(0)
    if not amount:
        raise PresetsError(f"{title} must be a Kubernetes quantity above 0, such as 4, 500m or 8Gi, not {text[:40]!r}")
    return amount
