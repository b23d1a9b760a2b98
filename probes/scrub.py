"""Takes serial numbers and process lists out of tool output before it is saved, and leaves what the parsers read."""

import re

from probes.text import lines, plain

REDACTED = "redacted"
_SECRET_KEY = r"(?:[\w ]{0,30}serial[\w ]{0,10}|SN|unique.id|fru_id|cmdline)"
_PROCESS_TABLE = re.compile(r"(?i)\|.*\bprocess(?:es)?\b|^\s*processes\s*$")
_SECRET_COLUMNS = ("SN", "Container ID")


def scrub(output: str) -> str:
    text = plain(output)
    text = re.sub(rf'(?i)("{_SECRET_KEY}" ?: ?)(?:"[^"\n]*"|\d+)', rf'\1"{REDACTED}"', text)
    text = re.sub(rf'(?i)((?:^|[\s|]){_SECRET_KEY}[ \t]{{0,60}}:[ \t]{{0,60}})[^\s"|]+', rf"\1{REDACTED}", text)
    return "\n".join(_without_secret_columns(_without_processes(text.split("\n"))))


def _without_processes(rows: list[str]) -> list[str]:
    """A process table comes last in every tool; cnmon has an indented section for each card instead."""
    kept: list[str] = []
    section_indent = None
    for row in rows:
        (line,), indent = lines(row), len(row) - len(row.lstrip())
        if section_indent is not None and indent > section_indent:
            continue
        section_indent = indent if re.fullmatch(r"\s+Process(es)?\s*(:.*)?", line) else None
        if section_indent is None and _PROCESS_TABLE.search(line):
            return [*kept, ""]
        if section_indent is None:
            kept.append(row)
    return kept


def _without_secret_columns(rows: list[str]) -> list[str]:
    kept: list[str] = []
    column = width = 0
    for row in rows:
        cells = row.split("|")
        if secret := [index for index, cell in enumerate(cells) if index and cell.strip() in _SECRET_COLUMNS]:
            column, width = secret[0], len(cells)
        elif len(cells) == width:
            cells[column] = f" {REDACTED} ".ljust(len(cells[column]))
        kept.append("|".join(cells))
    return kept
