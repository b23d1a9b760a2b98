"""Children that a process never started. They come to process 1 of a container, and to one that adopts orphans."""

import contextlib
import os
import signal
import time
from collections.abc import Container

from probes.tree import children_of, identify, send_signal

REAP_SECONDS = 1.0


def end_orphans(own_children: Container[int]) -> bool:
    """Kills every other child, and reaps those that have died. Returns whether any child at all is left."""
    for pid in children_of(os.getpid()):
        if pid not in own_children:
            send_signal(pid, signal.SIGKILL)
            _reap(pid)
    return bool(children_of(os.getpid()))


def reap_for_ever(own_child: int) -> None:
    """For a thread of process 1, until `own_child` has been reaped by the code that started it.

    Other code starts children too, such as a credential plugin, and wants their exit codes. So a zombie is left
    for a moment, and reaped only if nobody else has done it.
    """
    with contextlib.suppress(ChildProcessError):
        while os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT):
            zombies = [pid for pid in children_of(os.getpid()) if pid != own_child and not identify(pid)]
            time.sleep(REAP_SECONDS)
            for pid in zombies:
                _reap(pid)


def _reap(pid: int) -> None:
    with contextlib.suppress(ChildProcessError):
        os.waitpid(pid, os.WNOHANG)
