import pytest

from tests.support.machine import A100, H20, H100, T4, expect

VENDOR, MODEL = "moai.moreh.io/accelerator.vendor", "moai.moreh.io/accelerator.model"


@pytest.fixture
def once(machine, cluster, node):
    def run(*profiles):
        machine.run(
            "run", "--once", "--node-name", node, "--kubeconfig", cluster.agent, ACCELSCOUT_COMPAT=",".join(profiles)
        )
        return cluster.labels(node)

    return run


@pytest.mark.parametrize(
    ("gpus", "profile", "model"),
    [
        ([H100], "moai", "h100-80gb-hbm3"),
        ([H100], "moai-2026", "h100-sxm"),
        ([H100, A100], "moai", None),
        ([H100, H20], "moai", None),
        ([H100 | {"name": "NVIDIA H100XM-40C"}], "moai", None),
    ],
)
def test_moai_models(machine, gpus, profile, model):
    machine.nvidia(gpus)
    expect(machine.labels("--compat", profile), {MODEL: model, VENDOR: model and "nvidia"})


def test_moai_needs_only_the_bus_and_knows_virtual_functions(machine):
    machine.plug("0000:20:00.0", "1002:74b5")
    expect(machine.labels("--compat=moai", code=1), {VENDOR: "amd", MODEL: "mi300x"})


@pytest.mark.parametrize(
    ("gpus", "product", "count"), [([A100, T4, T4], "Tesla-T4", "2"), ([T4, A100], "NVIDIA-A100-SXM4-80GB", "1")]
)
def test_gfd_takes_the_most_numerous_model_then_the_first_by_name(machine, gpus, product, count):
    machine.nvidia(gpus)
    expect(machine.labels("--compat=gfd"), {"nvidia.com/gpu.product": product, "nvidia.com/gpu.count": count})


def test_gfd_values(machine):
    machine.nvidia([T4 | {"fabric": f"{1:032}.3"}])
    labels = machine.labels("--compat=gfd")
    assert {key.removeprefix("nvidia.com/"): labels[key] for key in labels if "/" in key} == {
        "gpu.product": "Tesla-T4",
        "gpu.count": "1",
        "gpu.memory": "15360",
        "gpu.family": "turing",
        "gpu.compute.major": "7",
        "gpu.compute.minor": "5",
        "gpu.clique": "00000000-0000-0000-0000-000000000001.3",
        "cuda.driver-version.full": "580.65.06",
        "cuda.driver-version.major": "580",
        "cuda.driver-version.minor": "65",
        "cuda.driver-version.revision": "06",
    }


def test_gpustack_values(machine):
    machine.nvidia([T4, H100])
    machine.become("synthetic-metax-sgpu")
    wanted = {"nvidia.runtime-version": "13.0", "nvidia-tesla-t4.memory": "15Gi", "nvidia-tesla-t4.family": "Turing"}
    wanted |= {"nvidia-h100-80gb-hbm3.memory": "81559Mi", "metax": "true", "metax-c550.count": "2"}
    expect(
        machine.labels("--compat=gpustack"), {f"acceleratable.feature.gpustack.ai/{key}": wanted[key] for key in wanted}
    )


def test_a_key_that_was_there_first_is_never_touched(machine, cluster, node, once):
    machine.nvidia([H100])
    cluster.edit(node, labels={"nvidia.com/gpu.count": "1", "nvidia.com/gpu.product": "theirs"})
    expect(once("gfd"), {"nvidia.com/gpu.product": "theirs", "nvidia.com/gpu.memory": "81559"})
    assert [key for key in once() if key.startswith("nvidia.com/")] == [
        "nvidia.com/gpu.count",
        "nvidia.com/gpu.product",
    ]


def test_a_changed_key_is_given_up_and_a_deleted_one_restored(machine, cluster, node, once):
    machine.nvidia([H100])
    once("gfd")
    cluster.edit(node, labels={"nvidia.com/gpu.count": "7", "nvidia.com/gpu.memory": None})
    expect(once("gfd"), {"nvidia.com/gpu.count": "7", "nvidia.com/gpu.memory": "81559"})
    cluster.edit(node, labels={"nvidia.com/gpu.count": "1"})
    expect(once(), {"nvidia.com/gpu.count": "1", "nvidia.com/gpu.memory": None})


def test_moais_keys_are_written_together_or_not_at_all(machine, cluster, node, once):
    machine.nvidia([H100])
    cluster.edit(node, labels={VENDOR: "amd"})
    expect(once("moai"), {VENDOR: "amd", MODEL: None})


def test_an_edited_record_cannot_remove_other_labels(cluster, node, once):
    cluster.edit(node, annotations={"accelscout.io/compat-labels": '{"team": "blue"}'})
    assert once()["team"] == "blue"


def test_the_three_nodes_of_moais_manual(machine, cluster):
    for name, device in (("cpu-001", None), ("mi250-001", "740c"), ("mi300x-001", "74a1")):
        if device:
            machine.plug_amd("0000:20:00.0", device)
        cluster.add_node(name, {"example": "moai"})
        machine.run("run", "--once", "--compat=moai", "--node-name", name, "--kubeconfig", cluster.agent)
    rows = cluster.kubectl("get", "nodes", "-l", "example=moai", "-L", f"{VENDOR},{MODEL}").stdout.splitlines()
    start = rows[0].index("ACCELERATOR.VENDOR")
    assert [row[start:].split() for row in rows[1:]] == [[], ["amd", "mi250"], ["amd", "mi300x"]]
    assert cluster.kubectl("get", "nodes", "-l", f"{MODEL}=mi300x", "-o", "name").stdout == "node/mi300x-001\n"
