"""The labels that an operator gives a family. They are checked here, so that the API server never has to refuse one."""

import re

from presets.yaml_file import PresetsError, as_mapping, as_text, as_written, within

Labels = tuple[tuple[str, str], ...]  # keys and values, sorted
MAX_LABEL_KEYS = 64  # in one file
_NAME = r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
_NAME_RULE = "at most 63 letters, digits, -, _ and ., with a letter or digit at each end"
_DNS_PART = r"[a-z0-9]([a-z0-9-]*[a-z0-9])?"
_MAX_PREFIX = 253


def read_labels(section: object) -> Labels:
    """The `labels` of one family."""
    labels = {}
    for key, value in as_mapping(section).items():
        with within(as_written(key)):
            labels[_read_key(as_written(key))] = _read_value(value)
    return tuple(sorted(labels.items()))


def _read_key(text: str) -> str:
    """A prefix is a DNS name, so it is lowered. A name keeps its case, because selectors tell the cases apart."""
    prefix, slash, name = text.rpartition("/")
    if not re.fullmatch(_NAME, name):
        raise PresetsError(f"a label's name is {_NAME_RULE}")
    if slash:
        _check_prefix(prefix.lower())
    return prefix.lower() + slash + name


def _check_prefix(prefix: str) -> None:
    if len(prefix) > _MAX_PREFIX or not all(re.fullmatch(_DNS_PART, part) for part in prefix.split(".")):
        raise PresetsError("a label's prefix is a DNS name, as in example.com/class")
    if re.search(r"(^|\.)(kubernetes|k8s)\.io$", prefix):
        raise PresetsError("Kubernetes reserves this prefix; use your own, as in example.com/class")
    if prefix == "accelscout.io":
        raise PresetsError("this prefix is the agent's; use your own, as in example.com/class")


def _read_value(value: object) -> str:
    text = as_text(value)
    if text and not re.fullmatch(_NAME, text):
        raise PresetsError(f"{text[:80]!r} is not a label's value, which is {_NAME_RULE}")
    return text
