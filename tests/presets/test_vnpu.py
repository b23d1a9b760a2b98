import pytest

from presets.vnpu import can_split, chip_named, find_chip
from tests.support.machine import FIXTURES, PROJECT

DUO = FIXTURES / "synthetic-ascend-310p-duo-vnpus/capture.json"  # 8/0: vir04 in use, and vir02. 8/1: vir02


@pytest.fixture
def plan(machine, tmp_path):
    def run(text, code=0, capture=DUO):
        (path := tmp_path / "layout.yaml").write_bytes(text.encode())
        return machine.run("vnpu", "plan", path, "--replay", capture, code=code)

    return run


def commands(done):
    return [line.removeprefix("npu-smi set -t ") for line in done.stdout.splitlines() if not line.startswith("#")]


def test_a_310p_has_fifteen_full_layouts(machine):
    layouts = machine.json("vnpu", "layouts", "Snt3P3")
    assert len(layouts) == len({tuple(sorted(layout)) for layout in layouts}) == 15
    assert ["vir02", "vir02", "vir02", "vir02_1c"] in layouts


def test_the_larger_310p_doubles_each_templates_memory(machine, presets):
    small, large = (machine.json("vnpu", "templates", chip) for chip in ("310P3", "310P3-48GB"))
    assert large == [row | {"memory_gib": 2 * row["memory_gib"]} for row in small]
    assert [chip_named(presets, "310P3", mib).id for mib in (21527, 44280)] == ["310p", "310p-48gb"]


def test_which_chips_split(presets):
    wanted = {"910B": "910b", "910ProA": "910a", "910B2C": "910b2", "910B4-1": "910b3", "Ascend 910B4": "910b4"}
    wanted |= dict.fromkeys(["310", "310B4", "Ascend950PR", "Ascend910_9392", "310Pvir01"])
    assert {name: (chip := find_chip(presets, name)) and chip.id for name in wanted} == wanted


def test_only_an_ascend_chip_with_templates_can_split(presets):
    assert can_split(presets, "ascend", "310P3")
    assert not can_split(presets, "ascend", "310B4")
    assert not can_split(presets, "ascend", None)
    assert not can_split(presets, "acme", "310P3")


def test_layouts_that_leave_a_cpu_spare_are_offered(machine):
    assert "--spare-cpus" in machine.run("vnpu", "layouts", "910B3").stderr
    assert ["vir10_3c_32g"] * 2 in machine.json("vnpu", "layouts", "910B3", "--spare-cpus")


@pytest.mark.parametrize(
    ("words", "fault"),
    [
        ("310P3 vir04 vir04", "it needs 8 AI CPUs of 7"),
        ("310P3 vir04_4c_dvpp vir01", "13 VPC of 12"),
        ("910B vir16 vir16", "32 AI cores of 30"),
        ("310P3 vir4", "no template 'vir4' (did you mean vir04?)"),
        ("950PR vir04", "has no vNPU templates"),
    ],
)
def test_check_names_what_runs_out(machine, words, fault):
    assert fault in machine.refusal("vnpu", "check", *words.split())


def test_the_pool_example_keeps_what_already_fits(plan):
    assert commands(plan((PROJECT / "examples/vnpu-pool.yaml").read_text())) == [
        "create-vnpu -i 8 -c 0 -f vir02_1c",
        "create-vnpu -i 8 -c 1 -f vir04",
        "create-vnpu -i 8 -c 1 -f vir02_1c",
    ]


def test_the_per_chip_example_destroys_before_it_creates(plan):
    assert commands(plan((PROJECT / "examples/vnpu-per-chip.yaml").read_text())) == [
        "destroy-vnpu -i 8 -c 0 -v 101",
        "create-vnpu -i 8 -c 0 -f vir04_3c",
        "destroy-vnpu -i 8 -c 1 -v 116",
        "create-vnpu -i 8 -c 1 -f vir02_1c",
        *["create-vnpu -i 8 -c 1 -f vir01"] * 6,
    ]


def test_a_vnpu_in_use_holds_its_whole_card(plan):
    done = plan("all: []", code=1)
    assert commands(done) == []
    assert "in use: 100 (vir04)" in done.stderr


def test_nothing_is_planned_blind(plan):
    done = plan("all: [vir05_1c_8g]", code=1, capture=FIXTURES / "synthetic-ascend-alarm/capture.json")
    assert commands(done) == []
    assert "did not list its vNPUs" in done.stderr


def test_a_layout_as_people_save_it(plan):
    assert plan("\ufeffALL: VIR04 + vir02\r\nchips:\r\n").stdout == plan("all: [vir04, vir02]").stdout


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("all: [vir04, vir04]", "chip 8/0: does not fit the 310p-48gb: it needs 8 AI CPUs of 7"),
        ("chips: {9/0: [vir04]}", "no such chip; it has 8/0, 8/1"),
        ("chips: {8/1: []}", "all split or all whole"),
        ("chips: {8/1: }", "write [] for a whole chip"),
        ("chips: {8/1: vir01, 08 / 1: vir02}", "repeated"),
        ("all: {vir01: many}", "not a count"),
        ("chip: {}", "did you mean chips?"),
        ("", "there is no layout"),
    ],
)
def test_a_wrong_layout(plan, text, fault):
    assert fault in plan(text, code=1).stderr
