"""Asks NVML, through the `pynvml` binding, and returns plain data.

Each answer is filed under the `Device` field that it feeds, or its error code is, under `errors`.
"""

import contextlib
from collections.abc import Callable
from typing import Any

from probes import Cause, ProbeError
from probes.locate import NVML, find_nvml

UNKNOWN_ERROR = 999
INIT_CAUSES = {4: Cause.NO_PERMISSION, 9: Cause.NO_DRIVER, 12: Cause.NOT_INSTALLED}


def query(root: str | None) -> dict[str, Any]:
    import ctypes

    if not (path := find_nvml(root)):
        raise ProbeError(Cause.NOT_INSTALLED, f"{NVML} is not under any driver root")
    try:
        library = ctypes.CDLL(path)
    except OSError as error:
        raise ProbeError(Cause.NOT_INSTALLED, f"cannot load NVML: {error}") from error
    import pynvml as nv

    nv.nvmlLib = library  # the binding takes no path, and would search the loader's
    try:
        nv.nvmlInit()
        try:
            system = _ask(nv, driver=nv.nvmlSystemGetDriverVersion, runtime=nv.nvmlSystemGetCudaDriverVersion)
            return system | {"gpus": [_gpu(nv, index) for index in range(nv.nvmlDeviceGetCount())]}
        finally:
            with contextlib.suppress(nv.NVMLError):
                nv.nvmlShutdown()
    except nv.NVMLError as error:
        raise ProbeError(INIT_CAUSES.get(error.value, Cause.TOOL_ERROR), f"NVML: {error}") from error


def _ask(nv: Any, **questions: Callable[[], Any]) -> dict[str, Any]:
    answers: dict[str, Any] = {"errors": {}}
    for field, question in questions.items():
        try:
            answers[field] = question()
        except (nv.NVMLError, UnicodeDecodeError) as error:
            answers["errors"][field] = getattr(error, "value", UNKNOWN_ERROR)
    return answers


def _gpu(nv: Any, index: int) -> dict[str, Any]:
    opened = _ask(nv, handle=lambda: nv.nvmlDeviceGetHandleByIndex(index))
    if opened["errors"]:
        return opened
    gpu = opened["handle"]
    return _ask(
        nv,
        name=lambda: nv.nvmlDeviceGetName(gpu),
        memory_mib=lambda: nv.nvmlDeviceGetMemoryInfo(gpu).total >> 20,
        pci=lambda: _pci(nv.nvmlDeviceGetPciInfo(gpu)),
        uuid=lambda: nv.nvmlDeviceGetUUID(gpu),
        virtual=lambda: nv.nvmlDeviceGetVirtualizationMode(gpu),
        compute_capability=lambda: nv.nvmlDeviceGetCudaComputeCapability(gpu),
        cores=lambda: nv.nvmlDeviceGetNumGpuCores(gpu),
        health=lambda: dict(zip(("pending", "failed"), nv.nvmlDeviceGetRemappedRows(gpu)[2:], strict=True)),
        partitions=lambda: _mig_names(nv, gpu),
        clique=lambda: _fabric(nv, gpu),
    )


def _pci(info: Any) -> dict[str, Any]:
    return {"address": info.busId, "id": info.pciDeviceId}


def _mig_names(nv: Any, gpu: Any) -> list[str]:
    names = []
    if nv.nvmlDeviceGetMigMode(gpu)[0]:
        for slot in range(nv.nvmlDeviceGetMaxMigDeviceCount(gpu)):
            with contextlib.suppress(nv.NVMLError_NotFound):  # an empty slot
                names.append(nv.nvmlDeviceGetName(nv.nvmlDeviceGetMigDeviceHandleByIndex(gpu, slot)))
    return names


def _fabric(nv: Any, gpu: Any) -> dict[str, Any]:
    try:
        info = nv.c_nvmlGpuFabricInfoV_t()
        nv.nvmlDeviceGetGpuFabricInfoV(gpu, nv.byref(info))
    except nv.NVMLError_FunctionNotFound:  # drivers before 550
        info = nv.c_nvmlGpuFabricInfo_t()
        nv.nvmlDeviceGetGpuFabricInfo(gpu, nv.byref(info))
    # Read as raw bytes: older bindings declare the id as text, which stops at a zero.
    field = type(info).clusterUuid
    cluster = bytes(info)[field.offset : field.offset + field.size].hex()
    return {"cluster": cluster, "clique": info.cliqueId, "state": info.state, "status": info.status}
