"""How many devices an operator says that a node has."""

import re

from probes.device import MAX_DEVICES


def expected_count(text: str) -> int:
    """From a label or a flag. Raises ValueError."""
    if not re.fullmatch(r"[0-9]{1,9}", text.strip()) or int(text) > MAX_DEVICES:
        raise ValueError(f"expected a whole number from 0 to {MAX_DEVICES:,}")
    return int(text)
