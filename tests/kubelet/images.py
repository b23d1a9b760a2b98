"""The images that the guest needs, as archives, because it has no registry."""

import subprocess

from agent import __version__
from tests.support.image import Buildah, cached
from tests.support.machine import PROJECT, compile_c

FIRST_RELEASE = "fc4417e"  # the commit of 0.1
PAUSE = "pause:1"  # what holds a pod's namespaces
PAUSE_SOURCE = "#include <unistd.h>\nint main(void) { for (;;) pause(); }\n"


def check_out_first_release(folder):
    archive = subprocess.check_output(["git", "-C", PROJECT, "archive", FIRST_RELEASE])
    subprocess.run(["tar", "-xC", folder], input=archive, check=True)


def build_archives(folder, first_release):
    """Today's image is built each time, and the others once."""
    buildah = Buildah(folder)

    def build_pause(path):
        (folder / "pause.c").write_text(PAUSE_SOURCE)
        compile_c("-static", "-o", folder / "pause", folder / "pause.c")
        buildah.wrap(folder / "pause", PAUSE, '--entrypoint=["/pause"]')
        buildah.export(PAUSE, path)

    def build(source, version, path):
        buildah.build(source, f"accelscout:{version}")
        buildah.export(f"accelscout:{version}", path)
        return path

    return [
        cached("pause.tar", build_pause),
        cached("accelscout-0.1.tar", lambda path: build(first_release, "0.1.0", path)),
        build(PROJECT, __version__, folder / "accelscout.tar"),
    ]
