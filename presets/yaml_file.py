"""Reads the YAML that people write. Every scalar stays text, so `950` and `910_9362` mean what they look like."""

import contextlib
import os
from collections.abc import Collection, Iterator
from typing import Any

MAX_FILE = 1 << 20
MAX_DEPTH = 12
MAX_VALUES = 200_000  # with aliases expanded
DATA = os.path.join(os.path.dirname(__file__), "data")


class PresetsError(Exception):
    """A file, name or request is wrong. The message is one line that says where and how."""


def read_yaml(path: str) -> Any:
    """Text, lists, mappings with lower-case keys, and None for an empty value."""
    import yaml  # here, so that a scan can start its probes first

    with within(path):
        try:
            with open(path, "rb") as file:
                data = file.read(MAX_FILE + 1)
            if len(data) > MAX_FILE:
                raise PresetsError(f"past the limit of {MAX_FILE >> 20} MiB")
            return _Builder(yaml.parse(data, yaml.CBaseLoader)).document()
        except OSError as error:
            raise PresetsError(f"cannot be read: {error.strerror}") from error
        except yaml.MarkedYAMLError as error:
            number = error.problem_mark.line if error.problem_mark else 0
            line = b"".join(data.splitlines()[number : number + 1]).decode(errors="replace")
            # Quoted, so that a tab or a no-break space shows.
            raise PresetsError(f"line {number + 1}: not valid YAML: {error.problem}: {line[:60]!r}") from error
        except yaml.YAMLError as error:
            raise PresetsError(f"not UTF-8 text: {str(error).splitlines()[0]}") from error


@contextlib.contextmanager
def within(place: str) -> Iterator[None]:
    """Puts the file or entry in front of any complaint from the block."""
    try:
        yield
    except PresetsError as error:
        raise PresetsError(f"{place[:200]}: {error}") from error


def as_mapping(value: Any, keys: Collection[str] | None = None) -> dict[str, Any]:
    """An empty section is an empty mapping. With `keys`, any other key is a mistake."""
    if not isinstance(value, dict | None):
        raise PresetsError("expected `key: value` lines")
    for key in value or ():
        if keys is not None and key not in keys:
            raise PresetsError(f"unknown key {choices(key, keys)}")
    return value or {}


def as_list(value: object) -> list[Any]:
    """One value is a list of one, and empty items are left out."""
    items = value if isinstance(value, list) else [value]
    return [item for item in items if item is not None]


def as_texts(value: object) -> list[str]:
    return [as_text(item) for item in as_list(value)]


def as_written(key: str) -> str:
    """A mapping's key in the letter case that the file has."""
    return key.written if isinstance(key, _Key) else key


def as_text(value: Any) -> str:
    if not isinstance(value, str):
        raise PresetsError("has no value" if value is None else "expected one value, not a list or mapping")
    return value.strip()


def choices(wrong: str, right: Collection[str]) -> str:
    """The wrong word, then the nearest right one or all of them."""
    from difflib import get_close_matches

    near = get_close_matches(wrong[:60], right, n=1)
    return f"{wrong[:60]!r} ({f'did you mean {near[0]}?' if near else 'use ' + ', '.join(right)})"


class _Key(str):
    """A mapping's key in lower case, which remembers how it was written."""

    written: str


class _Builder:
    """Builds from parser events, because the library's own loaders bound neither depth nor aliases."""

    def __init__(self, events: Iterator[Any]) -> None:
        self._events, self._values = events, 0
        self._anchors: dict[str, tuple[Any, int]] = {}

    def document(self) -> Any:
        found = None
        for event in self._events:
            if _kind(event) == "DocumentStart" and (value := self._value(next(self._events), 0)) is not None:
                if found is not None:
                    raise _at(event, "a second document; put everything in one")
                found = value
        return found

    def _value(self, event: Any, depth: int) -> Any:
        kind, before = _kind(event), self._values
        if depth > MAX_DEPTH:
            raise _at(event, f"nested past the limit of {MAX_DEPTH} levels")
        if kind == "Alias" and event.anchor not in self._anchors:
            raise _at(event, f"the alias *{event.anchor[:60]} has no anchor")
        value, size = self._anchors[event.anchor] if kind == "Alias" else (None, 1)
        self._values += size + (len(value) // 8 if isinstance(value, str) else 0)
        if self._values > MAX_VALUES:
            raise _at(event, f"past the limit of {MAX_VALUES:,} values, with aliases expanded")
        if kind == "Scalar":
            value = None if not event.style and event.value.lower() in ("", "~", "null") else event.value
        elif kind == "SequenceStart":
            value = [self._value(item, depth + 1) for item in self._until("SequenceEnd")]
        elif kind == "MappingStart":
            value = self._mapping(depth)
        if event.anchor and kind != "Alias":
            self._anchors[event.anchor] = value, self._values - before
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for event in self._until("MappingEnd"):
            text = self._value(event, depth + 1)
            if not isinstance(text, str):
                raise _at(event, "a key must be a word")
            key = _Key(text.strip().lower())
            key.written = text.strip()
            if key in mapping:
                raise _at(event, f"the key {key[:60]!r} is repeated")
            mapping[key] = self._value(next(self._events), depth + 1)
        return as_mapping(mapping.pop("<<", None)) | mapping

    def _until(self, end: str) -> Iterator[Any]:
        while _kind(event := next(self._events)) != end:
            yield event


def _kind(event: Any) -> str:
    return type(event).__name__.removesuffix("Event")


def _at(event: Any, problem: str) -> PresetsError:
    return PresetsError(f"line {event.start_mark.line + 1}: {problem}")
