"""Slows down a write that is refused, or that something keeps undoing, and warns once."""

import math
from collections.abc import Callable
from typing import NamedTuple

from agent.kube.errors import ApiError

FREE_WRITES = 4  # to one object, before they look like a fight
LONGEST_WAIT = 60.0
PAUSE_AFTER_FAILURE = 1.0  # for all objects, so that thousands of refusals never come at once
FORGET_AFTER = 600.0

Warn = Callable[[str], None]


class _Tries(NamedTuple):
    number: int = 0
    due: float = -math.inf


class Pacing:
    """Keeps each object apart, so that one that is refused holds up no other."""

    def __init__(self, warn: Warn, retry: bool) -> None:
        """Without `retry`, for a single pass, an object that failed is never due again and nothing waits."""
        self._warn = warn
        self._retry = retry
        self._tries: dict[str, _Tries] = {}
        self._paused_until = -math.inf
        self._warned: set[int] = set()  # HTTP statuses

    def is_due(self, name: str, now: float) -> bool:
        return now >= self._paused_until and now >= self._tries.get(name, _Tries()).due

    def tries(self, name: str) -> int:
        return self._tries.get(name, _Tries()).number

    def wrote(self, name: str, now: float) -> None:
        number = self._count(name, now)
        if number == FREE_WRITES + 1:
            self._warn(f"{name} has to be written again and again, so those writes slow down")
        wait = _doubling(number - FREE_WRITES) if number > FREE_WRITES else 0.0
        self._tries[name] = _Tries(number, now + wait)

    def failed(self, name: str, task: str, error: ApiError, now: float) -> None:
        number = self._count(name, now)
        if not self._retry:
            self._tries[name] = _Tries(number, math.inf)
            return
        if error.status not in self._warned:
            self._warned.add(error.status)
            self._warn(f"cannot {task}, and will keep trying: {error}")
        self._tries[name] = _Tries(number, now + _doubling(number))
        self._paused_until = now + PAUSE_AFTER_FAILURE + error.retry_after

    def _count(self, name: str, now: float) -> int:
        self._tries = {other: tries for other, tries in self._tries.items() if now < tries.due + FORGET_AFTER}
        if now >= self._paused_until + FORGET_AFTER:
            self._warned.clear()
        return self.tries(name) + 1


def _doubling(number: int) -> float:
    """1, 2, 4 seconds and so on, up to the longest wait."""
    return min(2.0 ** min(number - 1, 16), LONGEST_WAIT)
