"""The real machine, as a probe child sees it. It keeps a record of all that it was asked, for a capture."""

import os
import time
from collections.abc import Callable, Sequence
from typing import Any

from probes.errors import Cause, ProbeError
from probes.host import Host, Output, Tool, command_line
from probes.locate import find_tool, search_path
from probes.machine import Machine
from probes.process import Process, wait_for_any

MAX_TOOL_OUTPUT = 8 << 20
CALLS_AT_ONCE = 8


class LiveHost(Host):
    def __init__(self, machine: Machine, deadline: float) -> None:
        self.machine = machine
        self._sysfs = machine.sysfs
        self._root = machine.host_root
        self._deadline = deadline
        self.record: dict[str, dict[str, Any]] = {"files": {}, "folders": {}, "commands": {}, "libraries": {}}

    def read_sysfs(self, path: str) -> str | None:
        try:
            with open(f"{self._sysfs}/{path}", encoding="utf-8", errors="replace") as file:
                text = self.record["files"][path] = file.read(1 << 16).strip()
        except OSError:
            return None
        return text

    def list_sysfs(self, path: str) -> list[str]:
        try:
            names = self.record["folders"][path] = sorted(os.listdir(f"{self._sysfs}/{path}"))
        except OSError:
            return []
        return names

    def query_library(self, name: str, query: Callable[[str | None], Any]) -> Any:
        try:
            answer = query(self._root)
        except ProbeError as error:
            self.record["libraries"][name] = {"error": error.to_json()}
            raise
        self.record["libraries"][name] = {"answer": answer}
        return answer

    def _execute(self, tool: Tool, calls: Sequence[Sequence[str]]) -> list[Output | ProbeError]:
        started: list[Process | ProbeError] = []
        while (running := _unfinished(started)) or len(started) < len(calls):
            if len(started) < len(calls) and len(running) < CALLS_AT_ONCE:
                started.append(self._start(tool, calls[len(started)]))
            else:
                wait_for_any(running, float("inf"))
        results = [each if isinstance(each, ProbeError) else each.outcome() for each in started]
        for arguments, result in zip(calls, results, strict=True):
            saved = {"error": result.to_json()} if isinstance(result, ProbeError) else result._asdict()
            self.record["commands"][command_line(tool, arguments)] = saved
        return results

    def _start(self, tool: Tool, arguments: Sequence[str]) -> Process | ProbeError:
        from subprocess import DEVNULL, PIPE, Popen, SubprocessError  # here, so that only a child pays for it

        title, path = f"`{command_line(tool, arguments)}`", find_tool(self._root, tool)
        if time.monotonic() >= self._deadline:
            return ProbeError(Cause.TIMEOUT, f"{title} timed out: earlier queries took all the time")
        if not path:
            where = f" under {self._root}" if self._root else ""
            return ProbeError(Cause.NOT_INSTALLED, f"{tool.name} is not on PATH or in its usual folders{where}")
        try:
            handle = Popen([path, *arguments], stdin=DEVNULL, stdout=PIPE, stderr=PIPE, **self._surroundings(tool))
            return Process(title, handle, self._deadline, MAX_TOOL_OUTPUT)
        except OSError as error:
            cause = Cause.NO_PERMISSION if isinstance(error, PermissionError) else Cause.TOOL_ERROR
            return ProbeError(cause, f"cannot start {path}: {error.strerror}")
        except SubprocessError:
            return ProbeError(Cause.NO_PERMISSION, f"cannot enter {self._root}: that takes root and CAP_SYS_CHROOT")

    def _surroundings(self, tool: Tool) -> dict[str, Any]:
        """A host's tool gets the host's root and none of this container's environment."""
        root = self._root
        inherited = {} if root else dict(os.environ)
        libraries = ":".join(filter(None, [inherited.get("LD_LIBRARY_PATH"), *tool.libraries]))
        env = inherited | {"PATH": ":".join(search_path()), "LC_ALL": "C", "LD_LIBRARY_PATH": libraries}
        if not root or os.path.samefile(root, "/"):
            return {"env": env}
        return {"env": env, "cwd": root, "preexec_fn": lambda: os.chroot(".")}  # safe: a probe child has no threads


def _unfinished(started: list[Process | ProbeError]) -> list[Process]:
    return [each for each in started if not isinstance(each, ProbeError) and each.result is None]
