"""How long to wait before trying again."""

import math
from random import Random

NEVER = math.inf
LONG_AGO = -math.inf
FREE_REPAIRS = 5  # a person's edits are repaired at once; more in a row is a program that disagrees
CALM_SECONDS = 30.0
LONGEST_TRUCE = 300.0


class Pace:
    """Doubles the wait with each failure, and spreads it so that a fleet does not come back in step."""

    def __init__(self, chance: Random) -> None:
        self._chance = chance
        self.failures = 0
        self.not_before = LONG_AGO

    def failed(self, now: float, first: float, longest: float, at_least: float = 0.0) -> None:
        wait = min(longest, first * 2 ** min(self.failures, 30))
        self.failures += 1
        self.not_before = now + at_least + wait * self._chance.uniform(0.6, 1.0)

    def reset(self) -> None:
        self.failures = 0
        self.not_before = LONG_AGO


class Repairs:
    """Slows down the rewriting of something that keeps being undone. It never slows down news."""

    def __init__(self, chance: Random) -> None:
        self._pace = Pace(chance)
        self._written: object = None
        self._count = 0
        self._intact_since = NEVER
        self._warned = False

    def not_before(self, content: object) -> float:
        return self._pace.not_before if content == self._written else LONG_AGO

    def seen(self, intact: bool, now: float) -> None:
        """Call it before `not_before`. A write that stood for a while wipes the slate."""
        if now - self._intact_since >= CALM_SECONDS:
            self._count = 0
            self._warned = False
            self._pace.reset()
        self._intact_since = min(self._intact_since, now) if intact else NEVER

    def wrote(self, content: object, now: float, stuck: bool) -> bool:
        """`stuck` is false if the reply itself showed it undone. Returns whether it is time for the one warning."""
        if not stuck:
            self._count = max(self._count + 1, FREE_REPAIRS)
        elif content == self._written:
            self._count += 1
        self._written = content
        if self._count < FREE_REPAIRS:
            return False
        self._pace.failed(now, first=2.0, longest=LONGEST_TRUCE)
        should_warn = not self._warned
        self._warned = True
        return should_warn
