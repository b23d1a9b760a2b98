"""What sizing adds to the creation of a pod or a Job, on a real API server with 1, 10 and 100 InstanceTypes."""

import itertools
import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measure import Verdicts
from tests.support import sizing
from tests.support.cluster import Cluster

ROUNDS = 200
WARM_UP = 20
SETTLE_SECONDS = 5  # the API server reloads its policies every second
_numbers = itertools.count()


def manifests(type_name: str | None) -> dict[str, dict]:
    pod = sizing.pod(type_name, sizing.container("main", {"nvidia.com/gpu": 2}), sizing.container("side"))
    return {"pod": pod, "Job": sizing.job(pod)}


def create_ms(cluster: Cluster, manifest: dict) -> float:
    """A real create, stored in etcd, over a connection that is already open."""
    named = manifest | {"metadata": manifest["metadata"] | {"name": f"work-{next(_numbers)}"}}
    began = time.perf_counter()
    reply = cluster.request("POST", sizing.PATHS[manifest["kind"]], named)
    took = time.perf_counter() - began
    opted_in = sizing.OPT_IN in str(manifest)
    if reply.status != 201 or (sizing.SIZED in reply.data.decode()) != opted_in:
        sys.exit(f"not created as it should be: {reply.data.decode()}")
    return took * 1000


def medians(cluster: Cluster, title: str, cases: dict[str, dict]) -> dict[str, float]:
    """The cases take turns, so that noise falls on all alike."""
    runs = [{name: create_ms(cluster, each) for name, each in cases.items()} for _ in range(WARM_UP + ROUNDS)]
    found = {name: statistics.median(run[name] for run in runs[WARM_UP:]) for name in cases}
    print(f"{title}: " + ", ".join(f"{name} {took:.1f} ms" for name, took in found.items()), flush=True)
    return found


def ratio(took: dict[str, float]) -> float:
    return took["sized pod"] / took["plain pod"]


def main() -> int:
    verdicts = Verdicts()
    plain = {f"plain {kind}": each for kind, each in manifests(None).items()}
    sized = {f"sized {kind}": each for kind, each in manifests("type-0").items()}
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster:
        sizing.allow_pods(cluster)
        medians(cluster, "sizing off", plain)
        sizing.install(cluster)
        for numbers in (range(1), range(1, 10), range(10, 100)):
            for number in numbers:
                sizing.add_type(
                    cluster, f"type-{number}", "12", "192Gi", family="nvidia-h100", os="linux", arch="amd64"
                )
            sizing.wait_for_type(cluster, f"type-{numbers[-1]}")
            took = medians(cluster, f"{numbers.stop} types", plain | sized)
        print(f"100 types that sizing.types does not list, sized pod / plain pod: {ratio(took):.3g}")

        sizing.install(cluster, types=[f"type-{number}" for number in range(100)])
        time.sleep(SETTLE_SECONDS)
        took = medians(cluster, "100 types, listed", plain | sized)
    verdicts.at_most("100 types that sizing.types lists, sized pod / plain pod", ratio(took), 2)
    return verdicts.missed


if __name__ == "__main__":
    sys.exit(main())
