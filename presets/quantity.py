"""Kubernetes quantities, read and written exactly."""

import re
from decimal import Decimal
from fractions import Fraction

# Bounded, because 1e999999999 would take minutes to work out.
NUMBER = r"\+?(?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30})"
_QUANTITY = rf"(?P<number>{NUMBER})(?:(?P<suffix>[KMGTPE]i|[numkMGTPE])|[eE](?P<exponent>[-+]?\d{{1,2}}))?"
_BINARY = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}  # powers of two
_DECIMAL = {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}  # powers of ten


def read_quantity(text: str) -> Fraction:
    """Raises ValueError, also for a negative amount."""
    found = re.fullmatch(_QUANTITY, text.strip(), re.ASCII)
    if not found:
        raise ValueError(f"{text[:40]!r} is not a Kubernetes quantity")
    number = Fraction(Decimal(found["number"]))
    suffix = found["suffix"]
    if suffix in _BINARY:
        return number * (1 << _BINARY[suffix])
    power = _DECIMAL[suffix] if suffix else int(found["exponent"] or 0)
    return number * Fraction(10) ** power


def cpu_text(millicores: int) -> str:
    return f"{millicores}m" if millicores % 1000 else str(millicores // 1000)


def memory_text(size_bytes: int) -> str:
    """In the largest of Gi, Mi and Ki that loses nothing."""
    for suffix in ("Gi", "Mi", "Ki"):
        amount, rest = divmod(size_bytes, 1 << _BINARY[suffix])
        if amount and not rest:
            return f"{amount}{suffix}"
    return str(size_bytes)
