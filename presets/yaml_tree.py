"""Builds a document from PyYAML's parser events, because the library's own loaders bound neither depth nor aliases."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

MAX_DEPTH = 12
MAX_VALUES = 200_000  # with aliases expanded
_CHARACTERS_A_VALUE = 8  # a repeated long text counts as many values
_EMPTY = ("", "~", "null")
# These change nothing here, since every scalar stays text. Any other tag asks for something that would not be done.
_PLAIN_KINDS = ("str", "int", "float", "bool", "null", "seq", "map", "merge")
_HARMLESS_TAGS = (None, "!", *(f"tag:yaml.org,2002:{kind}" for kind in _PLAIN_KINDS))


class BadDocument(Exception):
    """The text is YAML, but not of a kind that is read."""

    def __init__(self, line_index: int, problem: str) -> None:
        super().__init__(f"line {line_index + 1}: {problem}")


class Key(str):
    """A mapping's key in lower case, which remembers how it was written."""

    written: str


class _Anchored(NamedTuple):
    value: object
    size: int  # in values


def build_document(data: bytes) -> object:
    """Raises BadDocument, or PyYAML's own errors."""
    return _Builder(data).document()


class _Builder:
    def __init__(self, data: bytes) -> None:
        self._events = yaml.parse(data, yaml.CBaseLoader)
        self._line_index = 0  # of the last event
        self._size = 0
        self._anchors: dict[str, _Anchored] = {}

    def document(self) -> object:
        """The one document that is not empty. A `---` at either end of a file makes an empty one."""
        found = None
        for event in self._until(yaml.StreamEndEvent):
            if not isinstance(event, yaml.DocumentStartEvent):
                continue
            line_index = self._line_index
            value = self._value(self._next(), depth=0)
            if value is None:
                continue
            if found is not None:
                raise BadDocument(line_index, "a second document; put everything in one")
            found = value
        return found

    def _value(self, event: Any, depth: int) -> object:
        if depth > MAX_DEPTH:
            raise self._bad(f"nested past the limit of {MAX_DEPTH} levels")
        if isinstance(event, yaml.AliasEvent):
            return self._repeat(str(event.anchor))
        if event.tag not in _HARMLESS_TAGS:
            raise self._bad(f"the tag {event.tag[:60]!r} is not supported; quote a value that starts with !")

        size_before = self._size
        self._count(1)
        value: object
        if isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._until(yaml.SequenceEndEvent)]
        elif isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(depth)
        else:
            is_empty = not event.style and event.value.lower() in _EMPTY
            value = None if is_empty else event.value
        if event.anchor:
            self._anchors[event.anchor] = _Anchored(value, self._size - size_before)
        return value

    def _repeat(self, anchor: str) -> object:
        if anchor not in self._anchors:
            raise self._bad(f"the alias *{anchor[:60]} has no anchor")
        anchored = self._anchors[anchor]
        self._count(anchored.size)
        if isinstance(anchored.value, str):
            self._count(len(anchored.value) // _CHARACTERS_A_VALUE)
        return anchored.value

    def _mapping(self, depth: int) -> dict[str, object]:
        mapping: dict[str, object] = {}
        for event in self._until(yaml.MappingEndEvent):
            key = self._key(event, depth + 1)
            if key in mapping:
                raise self._bad(f"the key {key[:60]!r} is repeated")
            mapping[key] = self._value(self._next(), depth + 1)
        merged = mapping.pop("<<", None)
        if not isinstance(merged, dict | None):
            raise self._bad("`<<` takes one mapping")
        return (merged or {}) | mapping

    def _key(self, event: Any, depth: int) -> Key:
        text = self._value(event, depth)
        if not isinstance(text, str):
            raise self._bad("a key must be a word")
        key = Key(text.strip().lower())
        key.written = text.strip()
        return key

    def _count(self, values: int) -> None:
        self._size += values
        if self._size > MAX_VALUES:
            raise self._bad(f"past the limit of {MAX_VALUES:,} values, with aliases expanded")

    def _until(self, end: type) -> Iterator[Any]:
        event = self._next()
        while not isinstance(event, end):
            yield event
            event = self._next()

    def _next(self) -> Any:
        try:
            event = next(self._events)
        except UnicodeDecodeError as error:  # the parser lets a tag such as !<%ed%a0%80> through, and then fails on it
            raise self._bad("a tag on or after this line is not UTF-8 text") from error
        if event.start_mark:
            self._line_index = event.start_mark.line
        return event

    def _bad(self, problem: str) -> BadDocument:
        return BadDocument(self._line_index, problem)
