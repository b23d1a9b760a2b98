"""How many Nodes may be fenced at once."""

import re
from typing import NamedTuple


class FenceLimit(NamedTuple):
    amount: int
    is_percentage: bool

    def nodes(self, with_accelerators: int) -> int:
        if self.is_percentage:
            return max(1, with_accelerators * self.amount // 100)
        return self.amount


def fence_limit(text: str) -> FenceLimit:
    """Raises ValueError."""
    found = re.fullmatch(r"(?P<amount>[0-9]{1,6}) ?(?P<percent>%?)", text.strip())
    if not found or int(found["amount"]) < 1 or (found["percent"] and int(found["amount"]) > 100):
        raise ValueError("expected a number of Nodes from 1, or a whole percentage from 1% to 100%")
    return FenceLimit(int(found["amount"]), is_percentage=bool(found["percent"]))
