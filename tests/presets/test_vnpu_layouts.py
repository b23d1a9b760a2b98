"""The file of named layouts."""

import pytest

from presets import PresetsError
from presets.vnpu_layout import Layout, read_layouts

CLEAN = "layouts:\n  small:\n    all: [vir02, vir02]\n    chips:\n      8/0: []\n"


@pytest.fixture
def read(tmp_path):
    def read_text(text, encoding="utf-8"):
        (path := tmp_path / "layouts.yaml").write_bytes(text.encode(encoding))
        return read_layouts(str(path))

    return read_text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8"),
        (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN.replace("\n", "\r\n"), "utf-16"),
        (CLEAN.upper(), "utf-8"),
        (CLEAN.replace("[vir02, vir02]", "{VIR02: 2}"), "utf-8"),
        (CLEAN.replace("[vir02, vir02]", "vir02 + vir02"), "utf-8"),
        (CLEAN.replace("[vir02, vir02]", "2 x vir02"), "utf-8"),
        ('{"layouts": {"small": {"all": ["vir02", "vir02"], "chips": {"8/0": []}}}}', "utf-8"),
    ],
)
def test_as_people_save_it(read, text, encoding):
    assert read(text, encoding) == {"small": Layout(pool=["vir02", "vir02"], chips={"8/0": []})}


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("layout: {small: {all: [vir02]}}", "did you mean layouts?"),
        ("layouts: {small: {chip: {8: []}}}", "layouts: small: unknown key 'chip' (did you mean chips?)"),
        ("layouts: {small: [vir02]}", "layouts: small: expected `all:"),
        ("layouts: {small: }", "layouts: small: there is no layout"),
        ("layouts: {small: {all: []}, Small: {all: []}}", "repeated"),
        ("layouts: {two words: {all: []}}", "must fit in a label"),
        ("layouts:\n  small:\n    all:\n      -\n", "write [] for a whole chip"),
        ("layouts: {small: {all: ' , '}}", "write [] for a whole chip"),
        ("layouts:", "there is no layout"),
        ("all: [vir02]", "unknown key 'all'"),
    ],
)
def test_a_mistake_is_named(read, text, fault):
    with pytest.raises(PresetsError) as raised:
        read(text)
    assert fault in str(raised.value)
