"""Finds vendor tools and libraries, on this machine or under a mounted host root, without loading them."""

import os
from collections.abc import Iterable

from probes.host import Tool

SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
MAX_LINKS = 40

# These two are looked for on every node, because their chips may have no PCI function.
_ASCEND = "/usr/local/Ascend/driver"
NPU_SMI = Tool(
    "npu-smi",
    folders=(f"{_ASCEND}/tools",),
    libraries=(f"{_ASCEND}/lib64", f"{_ASCEND}/lib64/common", f"{_ASCEND}/lib64/driver", "/usr/local/dcmi"),
)
NVML = "libnvidia-ml.so.1"
_MACHINE = f"{os.uname().machine}-linux-gnu"
_LIBRARY_FOLDERS = ("usr/lib64", f"usr/lib/{_MACHINE}", "lib64", f"lib/{_MACHINE}", "usr/lib", "lib")
_NVIDIA_ROOTS = {
    "/run/nvidia/driver": _LIBRARY_FOLDERS,  # the GPU Operator's driver container
    "/": (*_LIBRARY_FOLDERS, "usr/lib/nvidia/tesla", "usr/lib/wsl/lib", f"usr/lib/{_MACHINE}/nvidia"),
    "/home/kubernetes/bin/nvidia": _LIBRARY_FOLDERS,  # GKE
    "/usr/local": ("glibc/usr/lib", "glibc/lib", "lib"),  # Talos
}


def resolve(root: str | None, path: str) -> str:
    """Where `path` really is, following links as a process inside `root` would: an absolute one stays in the root."""
    base, done, todo, links = (root or "").rstrip("/"), list[str](), path.split("/"), 0
    while todo:
        part = todo.pop(0)
        if part == "..":
            del done[-1:]
        elif part not in ("", "."):
            here = "/".join([base, *done, part])
            if links < MAX_LINKS and os.path.islink(here):
                target, links = os.readlink(here), links + 1
                done, todo = [] if target.startswith("/") else done, target.split("/") + todo
            else:
                done.append(part)
    return "/".join([base, *done]) or "/"


def search_path() -> list[str]:
    folders = [*os.environ.get("PATH", "").split(":"), *SYSTEM_PATH]
    return list(dict.fromkeys(folder for folder in folders if folder.startswith("/")))


def find_tool(root: str | None, tool: Tool) -> str | None:
    """The tool's path as seen from inside `root`."""
    folders = [*tool.folders, *search_path()] if tool.folders_first else [*search_path(), *tool.folders]
    for folder in folders:
        real_folder = resolve(root, folder) if root else folder
        for name in (tool.name, *tool.other_names):
            if os.path.lexists(f"{real_folder}/{name}") and os.path.isfile(resolve(root, f"{folder}/{name}")):
                return f"{folder}/{name}"
    return None


def find_file(root: str | None, paths: Iterable[str]) -> str | None:
    """The first of `paths` that exists inside `root`, as this process can open it."""
    return next((real for path in paths if os.path.isfile(real := resolve(root, path))), None)


def find_nvml(root: str | None, driver_root: str | None = None) -> str | None:
    """What to give the dynamic loader. Only this one file is ever loaded: the host's libc must stay out."""
    if not root and _on_loader_path(NVML):
        return NVML
    roots = {driver_root: _LIBRARY_FOLDERS} if driver_root else _NVIDIA_ROOTS
    for candidate, folders in roots.items():
        real_root = resolve(root, candidate)
        if not os.path.isdir(real_root):
            continue
        # A driver container's links are absolute in its own root; those of other installs, in the host's.
        paths = [f"{folder}/{NVML}" for folder in folders]
        if found := find_file(real_root, paths) or find_file(root, (f"{candidate}/{path}" for path in paths)):
            return found
    return None


def _on_loader_path(library: str) -> bool:
    if any(os.path.exists(f"{folder}/{library}") for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":")):
        return True
    try:
        with open("/etc/ld.so.cache", "rb") as cache:
            return library.encode() in cache.read()
    except OSError:
        return False
