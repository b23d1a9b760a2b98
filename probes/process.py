"""Child processes with a deadline and an output cap, many at once, with no threads and no shell."""

import os
import select
import time
from collections.abc import Collection
from typing import IO, Protocol

from probes.errors import Cause, ProbeError
from probes.host import Output

MIB = 1 << 20


class Handle(Protocol):
    """A started `subprocess.Popen` with two pipes, or a `Fork`."""

    pid: int
    stdout: IO[bytes] | None
    stderr: IO[bytes] | None

    def poll(self) -> int | None: ...

    def kill(self) -> None: ...


class Process:
    """`result` is set once it has ended or been given up. A killed process is never waited for: it may not die."""

    def __init__(self, title: str, handle: Handle, deadline: float, cap: int) -> None:
        self.title, self.handle, self.deadline, self._cap = title, handle, deadline, cap
        self.started = time.monotonic()
        self.result: Output | ProbeError | None = None
        self.pipes = {pipe.fileno(): pipe for pipe in (self.handle.stdout, self.handle.stderr) if pipe}
        self._output = {descriptor: bytearray() for descriptor in self.pipes}

    def outcome(self) -> Output | ProbeError:
        """Waits for the result."""
        while self.result is None:
            wait_for_any([self], float("inf"))
        return self.result

    def finish(self, result: Output | ProbeError) -> None:
        self.result = result
        self.handle.kill()
        while self.pipes:
            self.pipes.popitem()[1].close()
        self._output.clear()

    def advance(self, readable: Collection[int], had_exited: bool) -> None:
        mine = [descriptor for descriptor in self.pipes if descriptor in readable]
        for descriptor in mine:
            if chunk := os.read(descriptor, MIB):
                self._output[descriptor] += chunk
            else:
                self.pipes.pop(descriptor).close()
        if sum(map(len, self._output.values())) > self._cap:
            self.finish(ProbeError(Cause.LIMIT, f"{self.title} printed more than the limit of {self._cap // MIB} MiB"))
        elif had_exited and not mine:  # not end of file: something that it left running may hold the pipes
            stdout, stderr = (data.decode(errors="replace") for data in self._output.values())
            self.finish(Output(self.handle.poll() or 0, stdout, stderr))
        elif time.monotonic() >= self.deadline:
            waited = self.deadline - self.started
            self.finish(ProbeError(Cause.TIMEOUT, f"{self.title} timed out: no answer in {max(waited, 0):.1f} s"))


def wait_for_any(processes: Collection[Process], until: float, or_readable: int | None = None) -> None:
    """Reads from all of them, and returns when one has a result or the monotonic clock reaches `until`.

    It also returns when there is something to read from the descriptor `or_readable`.
    """
    while all(process.result is None for process in processes) and (left := until - time.monotonic()) > 0:
        exited = {process for process in processes if process.handle.poll() is not None}
        poller = select.poll()
        left = min(left, 3600)
        if or_readable is not None:
            poller.register(or_readable, select.POLLIN)
        for process in processes:
            # With both pipes closed the exit is a moment away; with them open it may come unannounced.
            pause = 0 if process in exited else 0.25 if process.pipes else 0.001
            left = min(left, pause, process.deadline - time.monotonic())
            for descriptor in process.pipes:
                poller.register(descriptor, select.POLLIN)
        readable = {descriptor for descriptor, _ in poller.poll(max(left, 0) * 1000)}
        for process in processes:
            process.advance(readable, process in exited)
        if or_readable in readable:
            return
