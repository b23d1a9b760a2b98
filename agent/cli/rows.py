"""Prints many rows, one at a time. A fleet has tens of thousands of devices, and `rich` would take minutes on them."""

import csv
import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

# A spreadsheet runs a cell that starts with = + - or @, also in full width or after a space. In many languages it
# starts a new cell at a semicolon.
_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")
Row = tuple[Any, ...]  # a named tuple of printable text, numbers, None and tuples of text


def print_json_rows(fields: Sequence[str], rows: Sequence[Row]) -> None:
    """A list with an object on each line."""
    print("[")
    for number, row in enumerate(rows, start=1):
        comma = "," if number < len(rows) else ""
        print(f"  {json.dumps(dict(zip(fields, row, strict=True)))}{comma}")
    print("]")


def print_csv_rows(fields: Sequence[str], rows: Iterable[Row]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(fields)
    writer.writerows([_spreadsheet_text(_cell(value)) for value in row] for row in rows)


def print_table_rows(fields: Sequence[str], rows: Sequence[Row]) -> None:
    """These fields of each row, but for those that are empty in all."""
    widths = {field: max((len(_cell(getattr(row, field))) for row in rows), default=0) for field in fields}
    shown = {field: max(width, len(field)) for field, width in widths.items() if width or not rows}
    print("  ".join(field.upper().ljust(width) for field, width in shown.items()).rstrip())
    for row in rows:
        cells = ((_cell(getattr(row, field)) or "-").ljust(width) for field, width in shown.items())
        print("  ".join(cells).rstrip())


def _cell(value: object) -> str:
    if value is None:
        return ""
    return ",".join(value) if isinstance(value, tuple) else str(value)


def _spreadsheet_text(text: str) -> str:
    """An apostrophe makes a spreadsheet show the rest as text."""
    is_harmless = not text or (text[0].isalnum() and ";" not in text)
    return text if is_harmless else _FORMULA.sub(r"\1'", text)
