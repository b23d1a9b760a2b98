"""Starts a probe child in a process group of its own, and knows whether anything of that group still lives."""

import contextlib
import json
import os
import signal
import time
from collections.abc import Callable
from typing import Any

from probes.errors import DAMAGED_DATA, Cause, ProbeError
from probes.fork import Fork
from probes.host import Output
from probes.process import MIB, Process
from probes.text import excerpt

MAX_ANSWER = 64 * MIB


class Child(Process):
    """`work` gets a deadline on the monotonic clock, and returns JSON data."""

    def __init__(self, vendor: str, work: Callable[[float], dict[str, Any]], timeout: float) -> None:
        def answer() -> str:
            signal.alarm(int(timeout) + 5)  # ends a hang that outlives a killed agent
            # Its own deadline comes first, so that it can name the tool, or answer without an optional query.
            return json.dumps(work(deadline - min(1.0, timeout / 5)))

        deadline = time.monotonic() + timeout
        super().__init__(f"the {vendor} probe", Fork(answer), deadline, MAX_ANSWER)

    def finish(self, result: Output | ProbeError) -> None:
        with contextlib.suppress(OSError):
            os.killpg(self.handle.pid, signal.SIGKILL)
        super().finish(result)

    def answer(self) -> dict[str, Any]:
        """Waits for the child's JSON. Any other ending becomes `{"error": ...}`."""
        result = self.outcome()
        if isinstance(result, ProbeError):
            return {"error": result.to_json()}
        if result.exit < 0:
            ending = f"crashed: {signal.strsignal(-result.exit)}"
        else:
            with contextlib.suppress(*DAMAGED_DATA):
                return dict(json.loads(result.stdout))
            ending = f"exited {result.exit}: {excerpt(result.stderr.strip().rpartition(chr(10))[2])}"
        return {"error": ProbeError(Cause.CRASH, f"{self.title} {ending}").to_json()}

    def lingers(self) -> bool:
        """True while the killed child, or a tool that it started, is stuck in the kernel."""
        if self.handle.poll() is None:
            return True
        group = self.handle.pid
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-group, os.WNOHANG)[0]:  # as process 1 of a container, we inherit its orphans
                pass
        try:
            os.killpg(group, 0)
        except OSError:
            return False
        return any(_runs_in_group(pid, group) for pid in os.listdir("/proc") if pid.isdigit())


def _runs_in_group(pid: str, group: int) -> bool:
    """A zombie holds no device, and some init processes never reap them."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            state, _, its_group = file.read().rpartition(b")")[2].split()[:3]
    except (OSError, ValueError):
        return False
    return int(its_group) == group and state != b"Z"
