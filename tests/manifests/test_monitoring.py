import json
import subprocess
from pathlib import Path
from urllib.parse import quote

from tests.support.chart import CHART
from tests.support.machine import H100, T4
from tests.support.processes import eventually, fetch, find_program, unused_port


def promtool(*words, given=None):
    done = subprocess.run([find_program("promtool"), *words], input=given, capture_output=True, text=True)
    return done.returncode, (done.stdout + done.stderr).strip()


def test_the_alert_rules():
    code, said = promtool("test", "rules", Path(__file__).with_name("alert_cases.yaml"))
    assert code == 0, said


def test_prometheus_answers_every_query_of_the_dashboard(machine, start, tmp_path):
    machine.nvidia([H100, H100, T4])
    machine.plug("0000:05:00.0", "cabc:0370")
    running, port = start("run", "--features-file", tmp_path / "features").ready(), unused_port()
    assert promtool("check", "metrics", given=fetch(running.port, "/metrics")[1]) == (0, "")
    targets = [{"targets": [f"127.0.0.1:{running.port}"], "labels": {"node": "gpu-1"}}]
    jobs = [{"job_name": "accelscout", "scrape_interval": "1s", "static_configs": targets}]
    (config := tmp_path / "prometheus.yaml").write_text(json.dumps({"scrape_configs": jobs}))
    flags = f"--config.file={config}", f"--storage.tsdb.path={tmp_path}/data", f"--web.listen-address=127.0.0.1:{port}"

    def answer(query):
        status, body = fetch(port, f"/api/v1/query?query={quote(query)}")
        results = json.loads(body)["data"]["result"] if status == 200 else []
        return {" ".join(it["metric"].values()): float(it["value"][1]) for it in results}

    panels = json.loads((CHART / "monitoring/dashboard.json").read_text())["panels"]
    with subprocess.Popen([find_program("prometheus"), *flags], stderr=subprocess.DEVNULL) as server:
        try:
            answers = {it["title"]: eventually(lambda it=it: answer(it["targets"][0]["expr"]), 60) for it in panels}
        finally:
            server.kill()
    assert answers["Devices by family"] == {"nvidia-h100": 2, "nvidia-t4": 1, "cambricon-mlu370": 1}
    assert answers["Devices by tier"] == {"xlarge": 2, "small": 1, "medium": 1}
    assert answers["Nodes that are not ready"] == {"gpu-1 unverified": 1}
    assert answers["Failing probes"] == {"gpu-1 cambricon": 0}
