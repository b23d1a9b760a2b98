import pytest
from hypothesis import given
from hypothesis import strategies as st
from kubernetes.utils import parse_quantity

from presets import TIERS, PresetsError
from presets.size import size


@pytest.mark.parametrize(
    ("tier", "wishes", "limits", "requests"),
    [
        ("xlarge", {}, ("12", "192Gi"), ("1200m", "24Gi")),
        ("xlarge", {"overcommit": False}, ("12", "192Gi"), ("12", "192Gi")),
        ("small", {"count": 8}, ("64", "256Gi"), ("6400m", "32Gi")),
        ("medium", {"percent": "12.5"}, ("1", "8Gi"), ("100m", "1Gi")),
        ("large", {"percent": "0.1"}, ("12m", "137438953"), ("1m", "17179869")),
        ("small", {"cpu": "500m", "ram": "1.5Gi"}, ("500m", "1536Mi"), ("50m", "192Mi")),
    ],
)
def test_sizes(tier, wishes, limits, requests):
    assert size(TIERS[tier], **wishes) == (limits, requests, ())


def test_explicit_values_are_capped_and_the_user_is_told(machine):
    done = machine.run("size", "nvidia-t4", "--count=2", "--cpu=17", "--ram=1Ti")
    assert done.stderr == "cpu 17 is capped at 16\nram 1Ti is capped at 64Gi\n"
    assert done.stdout.splitlines()[1].split() == ["limits", "16", "64Gi"]


def test_the_cpu_only_type(machine):
    assert machine.json("size", "generic") == {
        "limits": {"cpu": "1", "memory": "2Gi"},
        "requests": {"cpu": "100m", "memory": "256Mi"},
    }


@pytest.mark.parametrize(
    ("name", "value"),
    [("count", 0), ("count", -1)]
    + [("percent", text) for text in ("0", "100.01", "-5", "nan", "half")]
    + [("ram", text) for text in ("8GB", "", "NaN", "-1Gi", "0", "1e999999999", "8 Gi")],
)
def test_a_wrong_argument_is_refused_by_name(name, value):
    with pytest.raises(PresetsError, match=f"^{name} must"):
        size(TIERS["small"], **{name: value})


@given(st.sampled_from(list(TIERS.values())), st.integers(1, 99))
def test_the_shares_of_a_card_fit_in_its_unit(tier, percent):
    shares = size(tier, percent=percent).limits, size(tier, percent=100 - percent).limits
    assert 0 <= tier.cpu - sum(parse_quantity(share.cpu) for share in shares) <= 0.002
    assert 0 <= (tier.ram_gib << 30) - sum(parse_quantity(share.memory) for share in shares) <= 2


@pytest.mark.parametrize(
    ("name", "remark"),
    [
        ("nvidia-h100", ""),
        ("NVIDIA-H100-linux-arm64", ""),
        ("acme-h100-big", "took acme-h100-big for the family nvidia-h100; --kubeconfig reads a cluster's own type\n"),
    ],
)
def test_offline_it_says_which_family_it_took_a_types_name_for(machine, name, remark):
    done = machine.run("size", name)
    assert (done.stdout.splitlines()[1].split(), done.stderr) == (["limits", "12", "192Gi"], remark)
