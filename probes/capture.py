"""The capture file: what the probes read on one machine, to be parsed again somewhere else.

A capture is untrusted. Replaying one starts no process, loads no library or plugin, and opens no other file.
"""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from probes import child
from probes.bus import PciFunction
from probes.catalog import BUILT_IN
from probes.device import reading_to_json
from probes.errors import DAMAGED_DATA, CaptureError, Cause, ProbeError
from probes.finding import Finding
from probes.host import Host, Output, Tool, command_line
from probes.live_host import MAX_TOOL_OUTPUT
from probes.plugins import VENDOR_KEY, plugin_from_json
from probes.scrub import scrub
from probes.text import pci_address, printable

FORMAT = 1
MAX_CAPTURE = 64 << 20
MAX_VALUES = 1_000_000  # 64 MiB of empty lists would take gigabytes once parsed
_BUILT_IN = {probe.vendor: probe for probe in BUILT_IN}


def save_capture(path: str, findings: Sequence[Finding]) -> None:
    bus = sorted({function for finding in findings for function in finding.functions})
    probes = {finding.vendor: entry for finding in findings if (entry := _entry(finding))}
    document = {"accelscout_capture": FORMAT, "bus": [each._asdict() for each in bus], "probes": probes}
    text = json.dumps(document, indent=1) + "\n"
    _check_size(path, text.encode())
    try:
        with open(path, "w", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise CaptureError(f"cannot write {path}: {error.strerror}") from error


def replay_capture(path: str) -> list[Finding]:
    """Raises CaptureError."""
    document = _load(path)
    try:
        bus, entries = [_function(**fields) for fields in document["bus"]], dict(document["probes"])
        others = [name for name in entries if name not in _BUILT_IN and re.fullmatch(VENDOR_KEY, name)]
        probes = [*BUILT_IN, *(plugin_from_json(name, name, entries[name]["plugin"]) for name in others[:100])]
        findings = [_replay(Finding.on_bus(probe, bus), entries.get(probe.vendor)) for probe in probes]
    except DAMAGED_DATA as error:
        raise CaptureError(f"{path} is a damaged capture: {type(error).__name__}: {str(error)[:100]}") from error
    return sorted(findings, key=lambda finding: finding.vendor)


def _entry(finding: Finding) -> dict[str, Any] | None:
    """What a built-in probe read. A plugin's code is not run on replay, and a killed child left no record."""
    if finding.vendor in _BUILT_IN and finding.record is not None:
        commands = {line: _saved_output(result) for line, result in finding.record["commands"].items()}
        return {kind: part for kind, part in (finding.record | {"commands": commands}).items() if part}
    if finding.reading:
        entry: dict[str, Any] = {"reading": reading_to_json(finding.reading)}
    elif finding.error and (finding.cards or finding.probe.broken):
        entry = {"error": finding.error.to_json()}
    else:
        return None
    if finding.vendor not in _BUILT_IN:
        entry["plugin"] = dict(entry) if finding.probe.broken else {"pci": [m._asdict() for m in finding.probe.pci]}
    return entry


def _saved_output(result: dict[str, Any]) -> dict[str, Any]:
    """As lists of lines, so that people can read a capture before they share it."""
    return result | {stream: scrub(result[stream]).split("\n") for stream in ("stdout", "stderr") if stream in result}


def _load(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_CAPTURE + 1)
        _check_size(path, data)
        document = json.loads(data)
    except OSError as error:
        raise CaptureError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise CaptureError(f"{path} is not a capture: {error}") from error
    if not isinstance(document, dict) or "accelscout_capture" not in document:
        raise CaptureError(f"{path} is not a capture: make one with `accelscout capture`")
    if (version := document["accelscout_capture"]) != FORMAT:
        raise CaptureError(f"{path} has capture format {repr(version)[:20]}, and this release reads format {FORMAT}")
    return document


def _check_size(path: str, data: bytes) -> None:
    if len(data) > MAX_CAPTURE:
        raise CaptureError(f"{path} is past the limit of {MAX_CAPTURE >> 20} MiB for a capture")
    if sum(map(data.count, (b",", b"[", b"{"))) > MAX_VALUES:
        raise CaptureError(f"{path} is past the limit of {MAX_VALUES:,} values for a capture")


def _function(address: str, vendor: str, device: str, pci_class: str, **links: str | None) -> PciFunction:
    if pci_address(address) != address or not re.fullmatch(r"[0-9a-f]{4}:[0-9a-f]{4}", vendor + ":" + device):
        raise ValueError(f"not a PCI function: {address[:20]}")
    named = {key: printable(value, 60) for key, value in links.items() if value}
    return PciFunction(address, vendor, device, printable(pci_class, 6), **named)


def _replay(finding: Finding, entry: dict[str, Any] | None) -> Finding:
    if finding.error or (entry is None and not finding.cards):
        return finding
    entry = dict(entry or {})
    if "reading" in entry or "error" in entry or finding.vendor not in _BUILT_IN:
        return finding.answered(entry)
    return finding.answered(child.read(finding.probe.module, ReplayHost(entry), finding.cards))


class ReplayHost(Host):
    """Answers from one probe's record."""

    def __init__(self, record: dict[str, Any]) -> None:
        self._record = record

    def read_sysfs(self, path: str) -> str | None:
        text: str | None = self._record.get("files", {}).get(path)
        return text

    def list_sysfs(self, path: str) -> list[str]:
        return list(self._record.get("folders", {}).get(path, ()))

    def query_library(self, name: str, query: Callable[[str | None], Any]) -> Any:
        if not (saved := self._record.get("libraries", {}).get(name)):
            raise ProbeError(Cause.NOT_INSTALLED, f"the capture has no answer from {name}")
        if "error" in saved:
            raise ProbeError.from_json(saved["error"])
        return saved["answer"]

    def _execute(self, tool: Tool, calls: Sequence[Sequence[str]]) -> list[Output | ProbeError]:
        return [self._output(command_line(tool, arguments)) for arguments in calls]

    def _output(self, command: str) -> Output | ProbeError:
        if not (saved := self._record.get("commands", {}).get(command)):
            return ProbeError(Cause.NOT_INSTALLED, f"the capture has no output of `{command}`")
        if "error" in saved:
            return ProbeError.from_json(saved["error"])
        stdout, stderr = ("\n".join(saved.get(stream, ())) for stream in ("stdout", "stderr"))
        if len(stdout) + len(stderr) > MAX_TOOL_OUTPUT:
            return ProbeError(Cause.LIMIT, f"`{command}` printed more than the limit of {MAX_TOOL_OUTPUT >> 20} MiB")
        return Output(saved.get("exit", 0), stdout, stderr)
