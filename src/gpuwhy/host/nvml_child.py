"""The process that calls NVML for `nvml.py`, because a call can hang or crash. It is run as a script.

It reads one request a line, and answers with a line for the driver, then one for each GPU, so that its parent knows
which GPU did not answer.
"""

import ctypes
import faulthandler
import json
import re
import sys
import time
from collections.abc import Callable, Iterator
from itertools import combinations
from typing import Any

Fields = dict[str, Any]
NOT_SUPPORTED, FUNCTION_NOT_FOUND, GPU_IS_LOST, RESET_REQUIRED = 3, 13, 15, 16
RECOVERY_ACTION_FIELD = 230
NVLINK_CAPABILITY = 2
ABANDONED_SECONDS = 120
_LISTS = {"compute": "Compute", "mps": "MPSCompute", "graphics": "Graphics"}
_COMPUTE_MODES = {0: "default", 1: "exclusive", 2: "prohibited", 3: "exclusive"}
_FABRIC_STATES = {1: "not_started", 2: "in_progress", 3: "completed"}
_LINKS = {0: "board", 10: "switch", 20: "switches", 30: "bridge", 40: "node", 50: "system"}
# Clock event reasons, in nvml.h. The plain hardware bit comes with the other two. Capping to the power limit is normal.
_SLOWDOWNS = {0x80: "power brake", 0x20 | 0x40: "heat", 0x8: "hardware"}
_MOST_NARROW_LANES = 8

nvml: Any


def failure(error: Exception) -> tuple[int | None, str]:
    return getattr(error, "value", None), f"NVML answered: {error}"


def first_available(*calls: Callable[[], Any]) -> Any:
    """Old drivers, and old bindings, lack the newer versions of a call."""
    for call in calls[:-1]:
        try:
            return call()
        except (AttributeError, nvml.NVMLError) as error:
            if getattr(error, "value", FUNCTION_NOT_FOUND) in (GPU_IS_LOST, RESET_REQUIRED):
                raise
    return calls[-1]()


def identity(handle: Any) -> Fields:
    return {"uuid": nvml.nvmlDeviceGetUUID(handle)}


def memory(handle: Any) -> Fields:
    info = first_available(
        lambda: nvml.nvmlDeviceGetMemoryInfo(handle, nvml.nvmlMemory_v2), lambda: nvml.nvmlDeviceGetMemoryInfo(handle)
    )
    if not info.total:  # the GPU shares the host's RAM
        raise nvml.NVMLError(NOT_SUPPORTED)
    return {"total_bytes": info.total, "free_bytes": info.free, "reserved_bytes": getattr(info, "reserved", None)}


def processes_of_kind(handle: Any, kind: str) -> Any:
    call = f"nvmlDeviceGet{_LISTS[kind]}RunningProcesses"
    listed = first_available(lambda: getattr(nvml, call)(handle), lambda: getattr(nvml, call + "_v2")(handle))
    # The first R535 drivers wrote larger entries than the bindings read, which garbles all but the first.
    return listed[:1] if listed[1:] and re.match(r"535\.\d\d\b", nvml.nvmlSystemGetDriverVersion()) else listed


def processes(handle: Any) -> Fields:
    found: dict[int, tuple[int, int | None, str]] = {}
    for kind in _LISTS:
        try:
            for process in processes_of_kind(handle, kind):
                found.setdefault(process.pid, (process.pid, process.usedGpuMemory, kind))
        except (AttributeError, nvml.NVMLError):
            if kind == "compute":
                raise
    return {"processes": list(found.values())}


def pci(handle: Any) -> Fields:
    info = nvml.nvmlDeviceGetPciInfo(handle)
    return {"pci_address": f"{info.domain:04x}:{info.bus:02x}:{info.device:02x}"}


def ecc(handle: Any) -> Fields:
    corrected, uncorrected = (
        nvml.nvmlDeviceGetTotalEccErrors(handle, kind, nvml.NVML_VOLATILE_ECC)
        for kind in (nvml.NVML_MEMORY_ERROR_TYPE_CORRECTED, nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED)
    )
    return {"ecc_corrected": corrected, "ecc_uncorrected": uncorrected}


def rows(handle: Any) -> Fields:
    corrected, uncorrected, pending, failed = nvml.nvmlDeviceGetRemappedRows(handle)
    return {"remapped_rows": corrected + uncorrected, "remap_pending": bool(pending), "remap_failed": bool(failed)}


def recovery(handle: Any) -> Fields:
    field = nvml.nvmlDeviceGetFieldValues(handle, [RECOVERY_ACTION_FIELD])[0]
    if field.nvmlReturn:
        raise nvml.NVMLError(field.nvmlReturn)
    return {"recovery_action": field.value.uiVal}


def fabric(handle: Any) -> Fields:
    info = nvml.c_nvmlGpuFabricInfo_t()
    nvml.nvmlDeviceGetGpuFabricInfo(handle, ctypes.byref(info))
    state = _FABRIC_STATES.get(info.state, "none")
    return {"fabric": "failed" if state == "completed" and info.status else state}


USE: dict[str, Callable[[Any], Fields]] = {"uuid": identity, "memory": memory, "processes": processes}
DETAIL: dict[str, Callable[[Any], Fields]] = {
    "name": lambda handle: {"name": nvml.nvmlDeviceGetName(handle)},
    "pci_address": pci,
    "minor": lambda handle: {"minor": nvml.nvmlDeviceGetMinorNumber(handle)},
    "capability": lambda handle: {"capability": nvml.nvmlDeviceGetCudaComputeCapability(handle)},
    "compute_mode": lambda handle: {"compute_mode": _COMPUTE_MODES.get(nvml.nvmlDeviceGetComputeMode(handle))},
    "display": lambda handle: {"display": bool(nvml.nvmlDeviceGetDisplayActive(handle))},
    "ecc": ecc,
    "remapped_rows": rows,
    "recovery_action": recovery,
    "fabric": fabric,
}
MIG: dict[str, Callable[[Any], Fields]] = {"mig": lambda handle: {"mig": bool(nvml.nvmlDeviceGetMigMode(handle)[0])}}


def ask(handle: Any, queries: dict[str, Callable[[Any], Fields]], gpu: Fields) -> Fields:
    for topic, query in queries.items():
        try:
            gpu.update(query(handle))
        except (AttributeError, UnicodeError, nvml.NVMLError) as error:
            code, gpu["reasons"][topic] = failure(error)
            if code in (GPU_IS_LOST, RESET_REQUIRED):
                gpu["failure"] = failure(error)
                break
    return gpu


def read_use(handle: Any, index: int) -> Fields:
    """Memory and its holders come from two calls. An allocation between them would look like a hidden process."""
    for _ in range(3):
        gpu = ask(handle, USE, {"index": index, "reasons": {}})
        if ask(handle, {"memory": memory}, {"reasons": {}}).get("free_bytes") == gpu.get("free_bytes"):
            break
    return gpu


def instances(handle: Any, index: int) -> Iterator[Fields]:
    for slot in range(nvml.nvmlDeviceGetMaxMigDeviceCount(handle)):
        try:
            instance = nvml.nvmlDeviceGetMigDeviceHandleByIndex(handle, slot)
        except nvml.NVMLError:  # an empty slot
            continue
        yield ask(instance, {"name": DETAIL["name"]}, read_use(instance, index))


def read_gpu(index: int, detail: bool) -> Fields:
    try:
        handle = nvml.nvmlDeviceGetHandleByIndex(index)
    except nvml.NVMLError as error:
        return {"index": index, "failure": failure(error), "reasons": {}}
    gpu = ask(handle, MIG | DETAIL if detail else MIG, read_use(handle, index))
    if gpu.get("mig"):
        ask(handle, {"instances": lambda parent: {"instances": list(instances(parent, index))}}, gpu)
    return gpu


def slowdown(handle: Any) -> Fields:
    bits = first_available(
        lambda: nvml.nvmlDeviceGetCurrentClocksEventReasons(handle),
        lambda: nvml.nvmlDeviceGetCurrentClocksThrottleReasons(handle),
    )
    reason = next((name for bit, name in _SLOWDOWNS.items() if bits & bit), None)
    if reason is None:
        return {}
    clocks = (get(handle, nvml.NVML_CLOCK_SM) for get in (nvml.nvmlDeviceGetClockInfo, nvml.nvmlDeviceGetMaxClockInfo))
    celsius = first_available(lambda: nvml.nvmlDeviceGetTemperature(handle, nvml.NVML_TEMPERATURE_GPU), lambda: None)
    return {"slowdown": (reason, *clocks, celsius)}


def narrow_link(handle: Any) -> Fields:
    """Each direction takes 20 ms to measure, so a link of full width is left alone."""
    lanes = nvml.nvmlDeviceGetCurrPcieLinkWidth(handle)
    if not 0 < lanes <= _MOST_NARROW_LANES:
        return {}
    directions = (nvml.NVML_PCIE_UTIL_RX_BYTES, nvml.NVML_PCIE_UTIL_TX_BYTES)
    kilobytes = max(nvml.nvmlDeviceGetPcieThroughput(handle, direction) for direction in directions)
    return {"link": (lanes, nvml.nvmlDeviceGetCurrPcieLinkGeneration(handle), kilobytes * 1000)}


def busy_by_pid(handle: Any, seconds: float) -> Fields:
    percents: dict[int, list[int]] = {}
    for sample in nvml.nvmlDeviceGetProcessUtilization(handle, int((time.time() - seconds) * 1e6)):
        if sample.pid and 0 < sample.smUtil <= 100:
            percents.setdefault(sample.pid, []).append(sample.smUtil)
    return {"by_pid": [(pid, sum(each) / len(each) / 100) for pid, each in percents.items()]}


def read_load(index: int, close_seconds: float | None, is_shared: bool) -> Fields:
    try:
        handle = nvml.nvmlDeviceGetHandleByIndex(index)
        busy = min(nvml.nvmlDeviceGetUtilizationRates(handle).gpu / 100, 1)
    except nvml.NVMLError:
        return {}
    queries: dict[str, Callable[[Any], Fields]] = {}
    if close_seconds is not None and busy:
        queries = {"slowdown": slowdown, "link": narrow_link}
        if is_shared:
            queries["by_pid"] = lambda handle: busy_by_pid(handle, close_seconds)
    return ask(handle, queries, {"index": index, "busy": busy, "reasons": {}})


def link(first: int, second: int) -> str | None:
    try:
        handles = [nvml.nvmlDeviceGetHandleByIndex(index) for index in (first, second)]
        no_nvlink = first_available(lambda: nvml.nvmlDeviceGetP2PStatus(*handles, NVLINK_CAPABILITY), lambda: True)
        return _LINKS.get(nvml.nvmlDeviceGetTopologyCommonAncestor(*handles)) if no_nvlink else "nvlink"
    except nvml.NVMLError:
        return None


def read_driver() -> Fields:
    cuda = first_available(lambda: nvml.nvmlSystemGetCudaDriverVersion_v2(), lambda: None)
    return {"driver": nvml.nvmlSystemGetDriverVersion(), "cuda": cuda, "count": nvml.nvmlDeviceGetCount()}


def send(answer: Any) -> None:
    print(json.dumps(answer), flush=True)


def serve() -> None:
    global nvml
    faulthandler.dump_traceback_later(ABANDONED_SECONDS, exit=True)  # a hung call must not outlive a killed parent
    try:
        import pynvml

        nvml = pynvml
        nvml.nvmlInit()
        driver = read_driver()
    except Exception as error:
        send({"failure": failure(error)})
        return
    faulthandler.cancel_dump_traceback_later()
    for line in sys.stdin:
        faulthandler.dump_traceback_later(ABANDONED_SECONDS, exit=True)
        request = json.loads(line)
        send(driver)
        if "links" in request:
            send([(*pair, link(*pair)) for pair in combinations(request["links"], 2)])
        elif "loads" in request:
            send([read_load(index, request["close_seconds"], index in request["shared"]) for index in request["loads"]])
        else:
            for index in range(driver["count"]):
                if index not in request["skip"]:
                    send(read_gpu(index, request["detail"]))
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    sys.path[:] = sys.argv[1:]
    serve()
