import json

import pytest

from presets import TIERS, PresetsError, Tier, explain, load_presets, resolve

CLEAN = """\
tiers:
  huge: {cpu: 32, ram: 224Gi}
families:
  nvidia-h100:
    tier: huge
    labels: {example.com/class: training, fast: true}
  nvidia-t4:
    labels: {example.com/class: inference}
  nvidia-x9:
    labels: {example.com/trial: ""}
"""
OTHER_CASE = (
    CLEAN.replace("tiers:\n  huge: {cpu: 32, ram: 224Gi}", "Tiers:\n  HUGE: {CPU: 32, Ram: 224GI}")
    .replace("tier: huge", "TIER: Huge")
    .replace("labels", "Labels")
    .replace("example.com", "Example.COM")
)


def test_a_family_gets_the_operators_tier_and_labels(load):
    presets = load(CLEAN)
    for h100 in (resolve(presets, "nvidia", "NVIDIA H100 NVL"), explain(presets, "nvidia-h100")):
        assert h100.tier == Tier("huge", 32, 224)
        assert h100.labels == (("example.com/class", "training"), ("fast", "true"))
    assert presets.label_keys == {"example.com/class", "example.com/trial", "fast"}


def test_labels_alone_change_no_tier(load):
    presets = load(CLEAN)
    assert resolve(presets, "nvidia", "Tesla T4").tier == TIERS["small"]
    unlisted = resolve(presets, "nvidia", "NVIDIA X9")
    assert (unlisted.tier, unlisted.labels) == (TIERS["fallback"], (("example.com/trial", ""),))


def test_a_share_of_a_card_does_not_get_the_cards_labels(load):
    assert resolve(load(CLEAN), "nvidia", "GRID T4-16Q", "10de:1eb8").labels == ()


def test_a_built_in_tier_can_be_resized_for_one_table_alone(load):
    presets = load("tiers: {small: {cpu: 6, ram: 24Gi}, fallback: {cpu: 2, ram: 8Gi}}")
    assert resolve(presets, "nvidia", "Tesla T4").tier == Tier("small", 6, 24)
    assert resolve(presets, "nvidia", "NVIDIA X9").tier == Tier("fallback", 2, 8)
    assert resolve(load_presets(), "nvidia", "Tesla T4").tier == TIERS["small"] == Tier("small", 8, 32)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        OTHER_CASE,
        CLEAN.replace("32", "'32000m'").replace("224Gi", "229376Mi"),
        CLEAN.replace("32", "32.0").replace("224Gi", "224 GiB"),
        CLEAN[CLEAN.index("families") :] + CLEAN[: CLEAN.index("families")],
    ],
    ids=["bom-crlf", "other-case", "other-units", "as-people-type", "tiers-last"],
)
def test_the_same_file_in_other_words(load, text):
    assert vars(load(text)) == vars(load(CLEAN))


def test_a_labels_name_and_value_keep_their_case(load):
    presets = load("families: {nvidia-t4: {labels: {Example.com/gpuClass: Small}}}")
    assert resolve(presets, "nvidia", "T4").labels == (("example.com/gpuClass", "Small"),)


def labelled(labels):
    return f"families: {{nvidia-t4: {{labels: {labels}}}}}"


FAULTS = {
    "teirs: {}": "unknown key 'teirs' (did you mean tiers?)",
    "tiers: {huge: {cpus: 32, ram: 1Gi}}": "tiers: huge: unknown key 'cpus' (did you mean cpu?)",
    "tiers: {huge: {cpu: 32, memory: 1Gi}}": "unknown key 'memory' (use cpu, ram)",
    "tiers: {huge: {cpu: 32}}": "tiers: huge: ram: has no value",
    "tiers: {huge: {cpu: 1.5, ram: 1Gi}}": "cpu: '1.5' is not a whole number of cores",
    "tiers: {huge: {cpu: 0, ram: 1Gi}}": "cpu: '0' is not",
    "tiers: {huge: {cpu: 257, ram: 1Gi}}": "from 1 to 256",
    "tiers: {huge: {cpu: 1, ram: 224}}": "ram: '224' is not a whole number of Gi",
    "tiers: {huge: {cpu: 1, ram: 224G}}": "ram: '224G' is not",
    "tiers: {huge: {cpu: 1, ram: 1536Mi}}": "ram: '1536Mi' is not",
    "tiers: {mixed: {cpu: 1, ram: 1Gi}}": "tiers: mixed: the labels use this word",
    "tiers: {very big: {cpu: 1, ram: 1Gi}}": "a tier's name",
    "tiers: {huge: {cpu: 1, ram: 1Gi}}\nfamilies: {nvidia-t4: hgue}": "unknown tier 'hgue' (did you mean huge?)",
    "families: {nvidia-t4: {lables: {}}}": "unknown key 'lables' (did you mean labels?)",
    labelled("[a=b]"): "nvidia-t4: labels: expected `key: value` lines",
    labelled("{a: }"): "labels: a: has no value",
    labelled("{a: two words}"): "'two words' is not a label's value",
    labelled(f"{{a: {'x' * 64}}}"): "at most 63",
    labelled('{"a\')": b}'): "a label's name is",
    labelled("{a/b/c: d}"): "prefix is a DNS name",
    labelled("{/a: b}"): "prefix is a DNS name",
    labelled("{Node-Role.Kubernetes.io/gpu: a}"): "Kubernetes reserves",
    labelled("{k8s.io/gpu: a}"): "Kubernetes reserves",
    labelled("{accelscout.io/tier: a}"): "prefix is the agent's",
    labelled(json.dumps({f"key{number}": "a" for number in range(65)})): "limit of 64 label keys",
}


@pytest.mark.parametrize(("text", "fault"), FAULTS.items(), ids=FAULTS.values())
def test_a_mistake_is_named(load, text, fault):
    with pytest.raises(PresetsError) as caught:
        load(text)
    assert fault in str(caught.value)


def test_the_commands_show_them(machine, tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text(CLEAN)
    rows = {row["family"]: row for row in json.loads(machine.run("presets", "--presets", path, "-o", "json").stdout)}
    assert (rows["nvidia-h100"]["unit_ram"], rows["nvidia-x9"]["labels"]) == ("224Gi", {"example.com/trial": ""})
    assert "example.com/class=training,fast=true" in machine.run("explain", "--presets", path, "H100").stdout
