"""One node's costs, beside gpustack-runtime, whose command is the argument. Eight GPUs on a bus of 500 functions."""

import compileall
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.measure import Cost, Verdicts, cpu_seconds, in_turn, resident_mib
from tests.support.cluster import Cluster
from tests.support.machine import H100, PROJECT, SCRIPTS, Machine
from tests.support.processes import Service, eventually, is_running

SCANS, IDLE_SECONDS = 1000, 60
DISCOVER = [SCRIPTS / "accelscout", "discover", "-o", "json"]
verdicts = Verdicts()


def one_scan(machine: Machine, peer: str) -> Cost:
    env = machine.env | {"GPUSTACK_RUNTIME_DETECT_NO_PCI_CHECK": "true", "GPUSTACK_RUNTIME_DETECT": "nvidia"}
    detect = [peer, "detect", "--format", "json"]
    if len(re.findall(rb'"uuid"', subprocess.check_output(detect, env=env))) != 8:
        sys.exit("the peer does not see the eight GPUs, so its time would mean nothing")
    theirs, ours = in_turn({"gpustack-runtime detect": detect, "accelscout discover": DISCOVER}, env, 15).values()
    verdicts.at_most("discover / peer, wall", ours.wall / theirs.wall, 0.25)
    return theirs


def growth(home: Path) -> None:
    commands: dict[str, list[object]] = {}
    for count in (16, 160):
        (machine := Machine(home / str(count))).nvidia([H100] * count)
        commands[f"discover, {count} devices"] = [*DISCOVER, "--sysfs", machine.sysfs, "--host-root", machine.root]
    few, many = in_turn(commands, machine.env, 7).values()
    verdicts.at_most("ten times the devices, time", many.wall / few.wall, 10)
    verdicts.at_most("ten times the devices, memory", many.mib / few.mib, 10)


def rescans(machine: Machine, agent: Service, peer: Cost) -> None:
    def after(scans: int) -> tuple[int, float, float, int]:
        goal = len(machine.nvml_callers()) + scans
        while len(machine.nvml_callers()) < goal and agent.process.poll() is None:
            time.sleep(1)
        agent.metrics()
        figures = len(machine.nvml_callers()), cpu_seconds(pid), resident_mib(pid)
        return *figures, min(time.sleep(0.01) or len(os.listdir(f"/proc/{pid}/fd")) for _ in range(100))

    pid = agent.process.pid
    early, first, last = after(20), after(SCANS), after(SCANS)
    print(f"resident MiB: {early[2]:.1f} at the start, {first[2]:.1f} once Python's free lists have filled")
    scans, cpu, grown, descriptors = (end - start for start, end in zip(first, last, strict=True))
    print(f"a rescan: {cpu / scans:.3f} s CPU, over {scans} scans")
    verdicts.at_most("rescan / peer, CPU", cpu / scans / peer.cpu, 0.10)
    verdicts.at_most("resident MiB", last[2], 52)
    verdicts.at_most("MiB gained in the next 1,000 scans", grown, 0.5)
    verdicts.at_most("descriptors gained", descriptors, 0)
    verdicts.at_most("probe children left", sum(map(is_running, machine.nvml_callers()[:-2])), 0)


def at_rest(machine: Machine, cluster: Cluster, agent: Service) -> None:
    def slowest(change: Callable[[int], object], count: Callable[[int], int]) -> float:
        waits = []
        for turn in range(8):
            time.sleep(0.2 * turn)  # to meet the agent's poll at each phase
            began = time.monotonic()
            change(turn)
            eventually(lambda turn=turn: cluster.labels("bench")["count"] == str(count(turn)))
            waits.append(time.monotonic() - began)
        return max(waits)

    before = cpu_seconds(agent.process.pid)
    time.sleep(IDLE_SECONDS)
    verdicts.at_most("idle, % of a core", 100 * (cpu_seconds(agent.process.pid) - before) / IDLE_SECONDS, 0.1)
    drift = slowest(lambda _: cluster.edit("bench", labels={"accelscout.io/count": "0"}), lambda _: 8)
    verdicts.at_most("seconds to repair a label, worst of 8", drift, 2)
    bus = slowest(lambda turn: machine.nvidia([H100] * (7 + turn % 2)), lambda turn: 7 + turn % 2)
    verdicts.at_most("seconds to follow the bus, worst of 8", bus, 5)


def main() -> int:
    for package in ("agent", "presets", "probes"):
        compileall.compile_dir(PROJECT / package, quiet=1)  # as pip does, and has done for the peer
    with tempfile.TemporaryDirectory() as folder:
        machine = Machine(Path(folder, "machine"))
        machine.nvidia([H100] * 8)
        for number in range(491):
            machine.plug(f"0001:{number >> 5:02x}:{number & 31:02x}.0", "8086:3451", "088000")
        peer = one_scan(machine, os.path.abspath(sys.argv[1]))
        growth(Path(folder))
        with Cluster(Path(folder)) as cluster:
            cluster.add_node("bench")
            phases = {0.1: lambda it: rescans(machine, it, peer), 3600: lambda it: at_rest(machine, cluster, it)}
            for interval, measure in phases.items():
                agent = Service(
                    machine, "run", "--node-name=bench", "--kubeconfig", cluster.agent, f"--interval={interval}"
                )
                try:
                    measure(agent.ready())
                finally:
                    agent.stop()
    return verdicts.missed


if __name__ == "__main__":
    sys.exit(main())
