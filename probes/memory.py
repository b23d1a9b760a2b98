"""How much memory the probes may use together.

When a container passes its limit, the kernel kills every process in it. So the probes are stopped well short of that.
"""

import contextlib
import os
from collections.abc import Iterator

MIB = 1 << 20
MAX_BUDGET = 1024 * MIB
MIN_BUDGET = 48 * MIB  # a probe that behaves needs this much, so less would only fail it
AGENT_SHARE = 48 * MIB
HEADROOM = 0.25  # for what a tool can take between two looks


def probe_budget(memberships: str = "/proc/self/cgroup", mount: str = "/sys/fs/cgroup") -> int:
    """In bytes, from the tightest limit on this process's control group and those above it."""
    budget = MAX_BUDGET
    for path in _limit_files(memberships, mount):
        with contextlib.suppress(OSError, ValueError), open(path, "rb") as file:  # no limit reads "max"
            limit = int(file.read())
            budget = min(budget, int(limit * (1 - HEADROOM)) - AGENT_SHARE)
    return max(budget, MIN_BUDGET)


def _limit_files(memberships: str, mount: str) -> Iterator[str]:
    """Some do not exist: a container may see its own group at the top of the mount."""
    try:
        with open(memberships, encoding="utf-8", errors="replace") as file:
            lines = file.read().splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, group = line.split(":", 2)
        if not controllers:
            top, name = mount, "memory.max"
        elif "memory" in controllers.split(","):
            top, name = f"{mount}/memory", "memory.limit_in_bytes"  # control groups version 1
        else:
            continue
        parts = group.split("/")
        for depth in range(len(parts)):
            yield os.path.join(top, *parts[: depth + 1], name)
