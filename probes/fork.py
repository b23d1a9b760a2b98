"""Runs a function in a forked copy of this process, which keeps none of its descriptors or signal handlers.

A fresh interpreter would cost more than all the rest of a rescan. The price of forking beside other threads is that
a lock can be copied while held; the child takes none of theirs, and has a deadline in any case.
"""

import gc
import os
import signal
import sys
from collections.abc import Callable
from typing import IO, NoReturn

MAX_DESCRIPTOR = 4096  # far above any of ours; on old kernels each number below it costs a call
STDIN, STDOUT, STDERR, ANSWER = range(4)  # the child's descriptors
_ENDINGS = {signal.SIGTERM, signal.SIGINT, signal.SIGALRM}


class Fork:
    """As much of `subprocess.Popen` as `Process` needs. What `work` returns is the child's standard output."""

    def __init__(self, work: Callable[[], str], stdin: int | None = None) -> None:
        self.returncode: int | None = None
        (answers, answer), (noises, noise) = os.pipe(), os.pipe()
        self.stdout: IO[bytes] | None = os.fdopen(answers, "rb", buffering=0)
        self.stderr: IO[bytes] | None = os.fdopen(noises, "rb", buffering=0)
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _ENDINGS)  # the parent's handlers must not run in the child
        try:
            self.pid = os.fork()
            if not self.pid:
                _be_child(work, stdin, answer, noise)
        finally:
            os.close(answer)
            os.close(noise)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def poll(self) -> int | None:
        if self.returncode is None and (ended := os.waitpid(self.pid, os.WNOHANG))[0]:
            self.returncode = os.waitstatus_to_exitcode(ended[1])
        return self.returncode

    def kill(self) -> None:
        if self.poll() is None:
            os.kill(self.pid, signal.SIGKILL)


def _be_child(work: Callable[[], str], stdin: int | None, answer: int, noise: int) -> NoReturn:
    code = 1
    try:
        gc.freeze()  # or collecting the parent's garbage would close descriptors that are reused by then
        os.setsid()
        for ending in _ENDINGS:
            signal.signal(ending, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _ENDINGS)
        # Vendor libraries print, so the answer has a descriptor of its own.
        requests = os.open(os.devnull, os.O_RDONLY) if stdin is None else stdin
        for target, source in enumerate((requests, noise, noise, answer)):
            os.dup2(source, target, inheritable=target < 3)
        os.closerange(4, MAX_DESCRIPTOR)
        sys.stdout = sys.stderr = os.fdopen(2, "w", buffering=1, errors="replace", closefd=False)
        with os.fdopen(3, "w") as channel:
            channel.write(work())
        code = 0
    except BaseException as error:
        os.write(2, f"\n{type(error).__name__}: {error}".encode(errors="replace"))
    finally:
        os._exit(code)  # vendor libraries hang and crash in their exit handlers
