"""The short tables that `check` shows beside its verdict."""

import os
from collections.abc import Mapping, Sequence

from gpuwhy.model.findings import Background, Table
from gpuwhy.model.installed import MAIN_LIBRARIES, Framework, LoadedLibrary, ProbeResult, Software
from gpuwhy.model.machine_state import GpuState, Machine
from gpuwhy.model.units import show_size, show_version


def overview(
    machine: Machine, software: Software | None, results: Sequence[ProbeResult], claimed: Mapping[int, str]
) -> Background:
    """`claimed` says which GPUs are reserved or awaited, by their position."""
    rows = [("driver", _driver(machine)), *((gpu.label, _gpu(gpu, claimed.get(gpu.position))) for gpu in machine.gpus)]
    if host := _host(machine):
        rows.append(("host", host))
    if software:
        alone = "" if software.frameworks else ", with no GPU framework"
        rows.append(("Python", f"{show_version(software.version)} at {software.python}{alone}"))
        for framework in software.frameworks:
            rows.append((framework.title, _build(framework)))
            if libraries := _libraries(framework):
                rows.append(
                    ("  loads" if any(library.seen for library in framework.libraries) else "  would load", libraries)
                )
            rows += _work(framework.name, results)
        if software.extensions:
            rows.append(("extensions", ", ".join(extension.name for extension in software.extensions)))
    if alone_rows := _work("driver", results):
        rows += [("CUDA alone", "through the driver's own interface"), *alone_rows]
    return Background(tables=(Table("looked at", ("", ""), tuple(rows)),))


def _driver(machine: Machine) -> str:
    if not machine.driver:
        return machine.reason or "version not known"
    return machine.driver + (f", for CUDA up to {show_version(machine.cuda)}" if machine.cuda else "")


def _gpu(gpu: GpuState, claimed: str | None) -> str:
    if gpu.trouble:
        return gpu.reason
    parts = [gpu.name, gpu.capability and f"capability {show_version(gpu.capability)}"]
    if gpu.total_bytes and gpu.free_bytes is not None:
        parts.append(f"{show_size(gpu.free_bytes)} of {show_size(gpu.total_bytes)} free")
    use = "full" if gpu.is_full else "in use" if gpu.users else "idle" if gpu.users_known and not claimed else None
    parts += [
        "hidden" if gpu.job_index is None else use,
        claimed,
        None if gpu.compute_mode in (None, "default") else f"{gpu.compute_mode} mode",
        None if gpu.mig_instances is None else f"MIG instances: {gpu.mig_instances}",
        f"remapped rows: {gpu.remapped_rows}" if gpu.remapped_rows else None,
    ]
    return ", ".join(part for part in parts if isinstance(part, str))


def _host(machine: Machine) -> str:
    sizes = (
        ("{} of RAM available", machine.memory_available_bytes),
        ("limited to {}", machine.memory_limit_bytes),
        ("{} free in /dev/shm", machine.shm_free_bytes),
    )
    parts = [form.format(show_size(size)) for form, size in sizes if size is not None]
    return ", ".join(parts + ["in a container"] * machine.files.container)


def _build(framework: Framework) -> str:
    if not framework.cuda:
        return "build not known" if framework.cuda is None else f"{framework.other_gpus or 'CPU'} build"
    code = f" for {' '.join(framework.code.architectures)}" if framework.code.architectures else ""
    return f"CUDA {show_version(framework.cuda)}{code}"


def _libraries(framework: Framework) -> str:
    """Those from one place are listed together."""
    by_name = {library.name: library for library in framework.libraries}
    places: dict[str, list[str]] = {}
    for library in (by_name[name] for name in MAIN_LIBRARIES if name in by_name):
        places.setdefault(_place(library), []).append(library.title(library.copy))
    return "; ".join(f"{', '.join(names)} ({place})" for place, names in places.items())


def _place(library: LoadedLibrary) -> str:
    if library.copy is None:
        return "not found"
    if not library.shadowed and (library.copy.wheel or "-packages/" in library.copy.path):
        return "its wheels"
    return f"{library.origin}: {os.path.dirname(library.copy.path)}"


def _work(framework: str, results: Sequence[ProbeResult]) -> list[tuple[str, str]]:
    """GPUs that fared alike share a row."""
    by_gpus: dict[tuple[int, ...], dict[str, list[str]]] = {}
    for result in results:
        if result.framework == framework and result.gpus:
            outcome = result.outcome if result.outcome not in ("unfit", "skipped") else "not run"
            by_gpus.setdefault(result.gpus, {}).setdefault(outcome, []).append(result.name)
    rows: dict[str, list[int]] = {}
    for gpus, outcomes in by_gpus.items():
        text = "; ".join(f"{outcome}: {', '.join(names)}" for outcome, names in outcomes.items())
        rows.setdefault(text, []).extend(gpus)
    return [(f"  on GPU {','.join(map(str, gpus))}", text) for text, gpus in rows.items()]
