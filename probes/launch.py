"""Starts a probe child in a process group of its own, and knows whether anything of that group still lives."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import sys
import time
from typing import Any

from probes.errors import DAMAGED_DATA, Cause, ProbeError
from probes.host import Output
from probes.process import MIB, Process
from probes.text import excerpt

MAX_ANSWER = 64 * MIB
# A fresh interpreter, not a fork: the agent has threads, sockets and a token that vendor code should not inherit.
_BOOT = "import sys; sys.path[:] = sys.argv[1:]; from probes.child import main; main()"


class Child(Process):
    def __init__(self, vendor: str, job: dict[str, Any], timeout: float) -> None:
        deadline = time.monotonic() + timeout
        # The child's own deadline comes first, so that it can name the tool, or answer without an optional query.
        job = job | {"deadline": deadline - min(1.0, timeout / 5)}
        with os.fdopen(os.memfd_create("job"), "w+") as stdin:  # unlike a pipe it never blocks the writer
            json.dump(job, stdin)
            stdin.seek(0)
            argv = [sys.executable, "-c", _BOOT, *map(os.path.abspath, sys.path)]
            super().__init__(f"the {vendor} probe", argv, deadline, MAX_ANSWER, stdin=stdin, start_new_session=True)

    def finish(self, result: Output | ProbeError) -> None:
        with contextlib.suppress(OSError):
            os.killpg(self.popen.pid, signal.SIGKILL)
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
        if self.popen.poll() is None:
            return True
        group = self.popen.pid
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
