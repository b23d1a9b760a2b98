import pytest

from presets import PresetsError, load_presets, resolve
from tests.support.machine import H20, PROJECT, expect

CLEAN = "families:\n  nvidia-h20: {tier: large}\n  ascend-910-9400:\n    tier: xlarge\n    names: ['910_9400', '951']\n"


def test_the_example_adds_changes_and_claims():
    presets = load_presets(str(PROJECT / "examples/presets.yaml"))
    assert resolve(presets, "nvidia", "NVIDIA H20").tier.name == "large"
    assert resolve(presets, "nvidia", "Tesla T4").tier.name == "medium"
    assert resolve(presets, "hygon", "BW", "1d94:6320").family == "hygon-bw150"


def test_a_new_row_changes_no_other_products_id(load):
    assert resolve(load(CLEAN), "nvidia", "NVIDIA H20-3e").family == "nvidia-h20-3e"


def test_an_operators_claim_beats_a_built_in_one(load):
    presets = load("families: {nvidia-h100-nvl: {tier: large, pci: 2321}}")
    assert resolve(presets, "nvidia", "NVIDIA H100", "10de:2321").family == "nvidia-h100-nvl"


@pytest.mark.parametrize("claim", ["names: RX 6800 XT", "pci: 73bf", "pci: 73BF/0xC1"])
@pytest.mark.parametrize("name", [None, "AMD Radeon RX 6800 XT"])
def test_an_operator_can_claim_a_radeon_with_or_without_rocm(load, claim, name):
    presets = load(f"families: {{amd-mine: {{tier: large, {claim}}}}}")
    assert resolve(presets, "amd", name, "1002:73bf", revision="c1").family == "amd-mine"


def test_explain_takes_a_revision(machine):
    told = machine.run("explain", "--pci-id", "1002:73bf/c1", "AMD Radeon Graphics").stdout
    assert "amd-rx-6800-xt" in told
    assert "PCI id 1002:73bf/c1 decides" in told


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.upper(),
        CLEAN.replace("'", ""),
        f"---\n{CLEAN}    pci:\n    anchor: ~\n---\n",
        CLEAN.replace("{tier: large}", "{<<: &big {tier: large}}"),
        CLEAN.replace("'951'", "!!str 951").replace("families:", "families: !!map"),
    ],
    ids=["bom", "utf-16", "crlf", "upper-case", "unquoted-numbers", "empty-sections", "merge-key", "plain-tags"],
)
def test_files_as_people_save_them(load, text):
    assert vars(load(text)) == vars(load(CLEAN))


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "families:\n"])
def test_an_empty_file_changes_nothing(load, presets, text):
    assert vars(load(text)) == vars(presets)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
FAULTS = {
    "familes: {}": "unknown key 'familes' (did you mean families?)",
    "families: {nvidia-h20: {teir: large}}": "nvidia-h20: unknown key 'teir' (did you mean tier?)",
    "families: {nvidia-h20: huge}": "nvidia-h20: unknown tier 'huge'",
    "families: {nvidia-x1: {names: X1}}": "nvidia-x1: tier: has no value",
    "families: {nvidia-h20: }": "nvidia-h20: tier: has no value",
    "families: {nvida-h20: large}": "unknown vendor 'nvida' (did you mean nvidia?)",
    "families: {nvidia h20: large}": "a family id is <vendor>-<model>",
    "families: {nvidia-unknown: large}": "any unidentified card",
    "families:\n nvidia-a: small\n NVIDIA-A: large": "line 3: the key 'nvidia-a' is repeated",
    "families: {amd-a: {tier: small, names: X 1}, amd-b: {tier: small, names: x-1}}": "ambiguous: amd-a has it too",
    "families: {amd-a: {tier: small, pci: abcd}, amd-b: {tier: small, pci: ABCD}}": "1002:abcd is ambiguous",
    "families: {amd-a: {tier: small, pci: 12}}": "'12' is not a PCI id",
    "families: {amd-a: {tier: small, names: AMD}}": "names no model",
    "families: [nvidia-h20]": "families: expected `key: value` lines",
    "families:\n\tnvidia-h20: large": "line 2: not valid YAML",
    "families: {amd-a: {tier: small, pci: 73bf/c}}": "or 1002:73bf/c3 with a revision",
    "unlisted: {amd-a: 73bf}": "unknown key 'unlisted'",
    "# a\nfamilies: !<%ed%a0%80> {}": "line 2: a tag on or after this line is not UTF-8 text",
    "%TAG ! %ed%a0%80\n--- {}": "line 1: a tag on or after",
    "families: !<%ff> {}": "line 1: not valid YAML",
    "families: !include more.yaml": "line 1: the tag '!include' is not supported",
    "families: {amd-a: {tier: small, names: [X1, !X2 ]}}": "the tag '!X2' is not supported",
    "families: !!python/object:dict {}": "python/object:dict' is not supported",
    "families: {<<: [a]}": "`<<` takes one mapping",
    "families: {}\n---\ntiers: {}": "line 2: a second document",
    "a: &a [*a]": "has no anchor",
    b"families: {}  # caf\xe9\n": "not UTF-8",
    BOMB: "past the limit of 200,000 values",
    "[" * 100: "past the limit of 12 levels",
    "[" * 500_000: "line 1: ",
    "#" * (1 << 20) + "\n": "past the limit of 1 MiB",
}


@pytest.mark.parametrize(("text", "fault"), FAULTS.items(), ids=FAULTS.values())
def test_a_wrong_file_names_itself_and_the_fault(load, text, fault):
    with pytest.raises(PresetsError) as caught:
        load(text)
    assert "mine.yaml: " in str(caught.value)
    assert fault in str(caught.value)


def test_the_lines_that_explain_shows_work(machine, tmp_path):
    told = machine.run("explain", "NVIDIA H20").stdout
    (path := tmp_path / "presets.yaml").write_text(told[told.index("families:") :])
    machine.nvidia([H20])
    expect(machine.labels("--presets", path), {"family": "nvidia-h20", "tier": "medium", "unit-ram": "64Gi"})
