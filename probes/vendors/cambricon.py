"""Cambricon, through `cnmon info`. Its keys repeat, so each is read by its place in the indented tree."""

import re
from collections.abc import Sequence

from probes import Device, Host, PciFunction, Reading, Tool
from probes.errors import unrecognised
from probes.faults import Health
from probes.table import listed
from probes.text import lines

CNMON = Tool("cnmon", folders=("/usr/local/neuware/bin",), libraries=("/usr/local/neuware/lib64",))
Card = dict[tuple[str, ...], str]


def read(host: Host, cards: Sequence[PciFunction]) -> Reading:
    return parse(host.run(CNMON, "info"))


def parse(output: str) -> Reading:
    cards = _cards(output)
    if not cards:
        raise unrecognised("`cnmon info` lists no card", output)
    return listed((title, _device(title, card)) for title, card in cards)


def _cards(output: str) -> list[tuple[str, Card]]:
    cards: list[tuple[str, Card]] = []
    path: list[tuple[int, str]] = []
    for line in lines(output.expandtabs(4)):
        indent = len(line) - len(line.lstrip())
        if re.fullmatch(r"Card \d+", line.strip()):
            cards.append((line.strip(), {}))
            path, margin = [], indent
        elif cards and indent > margin:
            key, _, value = line.partition(":")
            path = [*(step for step in path if step[0] < indent), (indent, key.strip())]
            place, (title, card) = tuple(key for _, key in path), cards[-1]
            if place == ("Product Name",) and place in card:
                raise unrecognised(f"{title} has two names, so a card's title is lost", line)
            card.setdefault(place, value.strip())
    return cards


def _device(title: str, card: Card) -> Device:
    def field(pattern: str, *place: str) -> str:
        if found := re.fullmatch(pattern, card.get(place, "")):
            return found[1]
        raise unrecognised(f"{title} has no {' > '.join(place)}", card.get(place) or "the line is missing")

    parts = ("Domain ID", "Bus num", "Device", "Function")
    domain, bus, slot, function = (int(field(r"(?:0x)?([0-9a-fA-F]{1,8})", "PCI", part), 16) for part in parts)
    return Device(
        vendor="cambricon",
        name=field(r"(.+)", "Product Name"),
        memory_mib=int(field(r"(\d{1,9}) *Mi?B", "Physical Memory Usage", "Total")),
        pci=f"{domain:04x}:{bus:02x}:{slot:02x}.{function:x}",
        driver=card.get(("Driver",), "").removeprefix("v") or None,
        uuid=card.get(("UUID",)),
        health=_health(card.get(("Health State", "Device")), card.get(("Health State", "Driver"), "Running")),
    )


def _health(device: str | None, driver: str) -> Health:
    if device == "In Problem" or "error" in driver.lower():
        return "failed"
    if device != "Good":
        return "unknown"
    return "ok" if driver == "Running" else "warning"
