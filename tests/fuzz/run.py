"""Fuzzes each target with atheris: `make fuzz`, or `python -m tests.fuzz.run SECONDS [TARGET]`. CI does not run it."""

import subprocess
import sys
import tempfile
from pathlib import Path

import atheris


def fuzz(seconds, name):
    """It never returns. The input of a fault is saved in the temporary folder."""
    with atheris.instrument_imports(include=["agent", "creator", "presets", "probes"]):
        from tests.fuzz.targets import all_targets

        target = all_targets()[name]
    with tempfile.TemporaryDirectory() as folder:
        corpus = Path(folder, "corpus")
        corpus.mkdir()
        for number, seed in enumerate(target.seeds):
            (corpus / str(number)).write_text(seed)
        path = Path(folder, "input")

        def one_input(data):
            path.write_bytes(data)
            target.call(path)

        flags = f"-max_total_time={seconds}", "-timeout=5", f"-artifact_prefix={tempfile.gettempdir()}/"
        atheris.Setup([name, str(corpus), *flags], one_input)
        atheris.Fuzz()


def fuzz_all(seconds):
    """Gives the number of targets that met a fault."""
    from tests.fuzz.targets import all_targets

    faults = 0
    for name in all_targets():
        command = [sys.executable, "-m", __spec__.name, seconds, name]
        done = subprocess.run(command, capture_output=True, errors="replace")
        saved = [line for line in done.stderr.splitlines() if "Test unit written to" in line]
        print(f"{name}: {(saved or done.stderr.splitlines())[-1]}", flush=True)
        if done.returncode:
            print(done.stdout[-1500:])
            faults += 1
    return faults


if __name__ == "__main__":
    sys.exit(fuzz(*sys.argv[1:]) if len(sys.argv) > 2 else fuzz_all(sys.argv[1]))
