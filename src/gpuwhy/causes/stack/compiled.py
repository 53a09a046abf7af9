"""Code that is compiled apart from the framework, and defects of one version."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from gpuwhy.causes.stack.known_bugs import known_bug
from gpuwhy.cures import advice
from gpuwhy.cures.install import rebuild_extension
from gpuwhy.diagnosis.cause import Answer, Cause, Remark, answer, blocker, by_part, step, suspicion
from gpuwhy.diagnosis.incident import Incident
from gpuwhy.knowledge.error_words import CACHE_FOLDERS
from gpuwhy.model.facts import Assessment
from gpuwhy.model.findings import ReportWarning, Step
from gpuwhy.model.inspected import measured
from gpuwhy.model.units import show_version

if TYPE_CHECKING:
    from gpuwhy.diagnosis.readiness import Readiness
    from gpuwhy.model.installed import Binary, Extension, Framework, ProbeFailure

_FRESH_CACHES = {
    "TRITON_CACHE_DIR": "/tmp/triton-fresh",
    "TORCHINDUCTOR_CACHE_DIR": "/tmp/inductor-fresh",
    "TORCH_EXTENSIONS_DIR": "/tmp/extensions-fresh",
}
_CACHE_CODE = (
    r"triton[/\\](?:runtime[/\\]cache|compiler[/\\]compiler)|file_baton"
    r"|_inductor[/\\](?:codecache|remote_cache|runtime[/\\]autotune_cache)"
)
_DAMAGED_FILE = r"JSONDecodeError|EOFError|UnpicklingError|FileNotFoundError|FileExistsError"


def _extension(incident: Incident) -> Answer | None:
    fault, build = incident.fault, incident.build
    if incident.symptom == "extension_mismatch" and fault.subject:
        name = re.split(r"[/\\]", fault.subject)[-1]
        if name.startswith(("libtorch", "libc10")):
            return Answer("shown", f"an extension needs {name}, which the installed PyTorch does not have")
        return Answer(
            "shown", f"{name} was compiled against another version or ABI of the framework than the one installed"
        )
    if incident.clue("extension_missing") and incident.clue("library_not_found", "compile_failed"):
        return Answer("unknown")  # it says only that it did not load, and an earlier line says why
    needed = re.search(r"libcudart\.so\.(\d+)", fault.subject or "")
    if needed and build and build.cuda and int(needed[1]) != build.cuda[0]:
        return answer(
            "shown",
            f"an extension was built for CUDA {needed[1]}, and the framework for CUDA {show_version(build.cuda)}",
            build,
        )
    return None


def _links(here: Readiness, extension: Extension) -> Iterator[Remark]:
    """Many packages ship a binary for each version, and pick among them: one that loads is enough."""
    for framework in here.software.frameworks:
        linked = [binary for binary in extension.binaries if binary.framework == framework.name]
        broken = [binary for binary in linked if binary.missing_symbols or binary.missing_libraries]
        loading = {binary.family for binary in linked if binary not in broken}
        if broken and max(linked, key=lambda binary: binary.size).family not in loading:
            yield _unlinked(here, extension, max(broken, key=lambda binary: binary.size), framework)
            return
        if part := next((binary for binary in broken if binary.family not in loading), None):
            summary = f"{os.path.basename(part.path)}, a part of {extension.name}, will not load with {framework.title}"
            yield ReportWarning("env.extension", summary, _unlinked(here, extension, part, framework).evidence)


def _unlinked(here: Readiness, extension: Extension, binary: Binary, framework: Framework) -> Assessment:
    if binary.missing_libraries:
        what = f"needs {binary.missing_libraries[0]}, so it was built for another CUDA or build"
        seen = [measured(binary.path, f"needs {name}, which is not found") for name in binary.missing_libraries]
    else:
        what = "was built for another version or ABI"
        seen = [measured(binary.path, f"undefined symbol: {symbol}") for symbol in binary.missing_symbols[:2]]
    summary = f"the extension {extension.name} {what} than {framework.title}"
    return blocker(summary, seen, rebuild_extension(here, extension))


def _toolchain(incident: Incident) -> Answer | None:
    newest = max(incident.capabilities, default=None)
    if newest and newest >= (7, 5) and "requires GPUs with sm75" in incident.fault.event.message:
        summary = f"this GPU's compute capability, {show_version(newest)}, is enough; the toolkit cannot compile for it"
        return answer("supported", summary, incident.capabilities[newest])
    return None


def _cache(incident: Incident) -> Answer | None:
    if incident.symptom == "cache_corrupt" and incident.clue("compile_failed", "compiler_too_old"):
        return Answer("contradicted", "the file is missing because its build failed")
    if incident.symptom == "storage_error" and re.search(CACHE_FOLDERS, incident.fault.event.message):
        return Answer("shown", "a file in a compile cache on a shared disk was replaced while it was in use")
    if incident.called(_CACHE_CODE, innermost=6) and re.search(_DAMAGED_FILE, incident.fault.event.message):
        return Answer("supported", "a file in a compile cache was missing or half written")
    return None


def _known_bug(incident: Incident) -> Answer | None:
    if bug := known_bug(incident):
        return answer("supported", f"{bug.summary} ({bug.source})", incident.build)._replace(cure=bug.cure)
    return Answer("hinted", "the library says that the fault is its own") if incident.symptom == "kernel_bug" else None


def _spoilt_probe(_: Readiness, failure: ProbeFailure) -> Iterable[Remark]:
    why = "this version of the framework or its libraries may be at fault"
    return suspicion(failure, why, "hung", "wrong", "crashed")


CAUSES = (
    Cause(
        "stack.extension",
        "a compiled extension was built for another version of the framework",
        "Extensions link against one release, C++ ABI and CUDA of their framework. Upgrading the framework, or a "
        "cached wheel, breaks them.",
        lambda incident: Step(
            "compare the framework's version and CUDA with those that the extension was built for",
            advice.sees_gpu(incident),
        ),
        shown_by=("extension_mismatch",),
        supported_by=("extension_missing",),
        check=_extension,
        inspect=by_part(extension=_links),
        fails_every_time=True,
    ),
    Cause(
        "stack.toolchain",
        "nvcc or the host compiler cannot build a kernel",
        "An extension or a just-in-time kernel is compiled on this machine, and its toolkit or C++ compiler is "
        "absent, too old or too new.",
        step(
            "read the compiler's first error, above the traceback, and compare these versions with the "
            "framework's CUDA",
            "nvcc --version; gcc --version",
        ),
        shown_by=("compiler_too_old",),
        supported_by=("compile_failed",),
        check=_toolchain,
        fails_every_time=True,
    ),
    Cause(
        "stack.cache",
        "a compile cache is stale or corrupt",
        "Triton, Inductor and torch extensions keep compiled kernels on disk. Ranks that share that folder race "
        "over it, and an upgrade leaves it stale.",
        lambda incident: Step(
            "rerun with empty caches: if it passes, this was it; if not, read the compiler's first error",
            advice.rerun(incident, **_FRESH_CACHES),
        ),
        supported_by=("cache_corrupt",),
        check=_cache,
    ),
    Cause(
        "stack.known_bug",
        "a defect in one version of a framework, library or driver",
        "The job is right, and this version is wrong. Another version, or another path through the code, avoids it.",
        step("run the same job in a fresh environment with another release of the framework"),
        check=_known_bug,
        inspect=by_part(probe=_spoilt_probe),
    ),
)
