"""A part of CUDA is missing, or the wrong copy was loaded."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING

from gpuwhy.causes.stack.framework_build import try_small_work
from gpuwhy.cures import advice
from gpuwhy.cures.install import installer_of, replace_framework
from gpuwhy.diagnosis.cause import Answer, Cause, Remark, answer, blocker, by_part, step, suspicion
from gpuwhy.diagnosis.incident import Incident
from gpuwhy.knowledge.wheels import CUDNN_BEFORE_TURING
from gpuwhy.model.facts import Assessment, Library
from gpuwhy.model.findings import Evidence, ReportWarning, Step
from gpuwhy.model.inspected import measured
from gpuwhy.model.units import show_version

if TYPE_CHECKING:
    from gpuwhy.diagnosis.readiness import Readiness
    from gpuwhy.model.installed import Copy, Framework, LoadedLibrary, ProbeFailure, Software

_LOADS_SYSTEM_LIBRARIES = ("paddle", "tensorflow")
_CUDNN_WITHOUT_VOLTA, _TURING = (9, 11), (7, 5)


def _lib_mismatch(incident: Incident) -> Answer | None:
    if clue := incident.clue("version_mismatch", "library_symbol"):
        if clue.weight == "clue":
            return answer("supported", "", clue)
        if clue.symptom == "library_symbol" and clue.subject:
            return answer("shown", f"{clue.subject} belongs to another release than the libraries loaded with it", clue)
        return answer("shown", clue.subject or "", clue)
    if shadow := _shadowing_library(incident):
        return answer(
            "supported", f"the job loaded {shadow.path}, and not the copy that was installed with its framework", shadow
        )
    build, toolkit = incident.build, incident.library("toolkit")
    if (
        build
        and build.cuda
        and toolkit
        and toolkit.version
        and build.framework in _LOADS_SYSTEM_LIBRARIES
        and build.cuda != toolkit.version[:2]
    ):
        summary = (
            f"this {advice.framework_name(incident)} is built for CUDA {show_version(build.cuda)}, and loads the "
            f"libraries of a CUDA {show_version(toolkit.version[:2])} install"
        )
        return answer("hinted", summary, build, toolkit)
    return None


def _shadowing_library(incident: Incident) -> Library | None:
    for library in incident.all(Library):
        name = library.name.partition("_")[0]  # cuDNN comes in parts, such as cudnn_graph
        from_elsewhere = library.path and "-packages" not in library.path
        if (
            from_elsewhere
            and name == incident.fault.library
            and incident.package(rf"nvidia-{re.escape(name)}(?:-cu\d+)?")
        ):
            return library
    return None


def _test_libraries(incident: Incident) -> Step:
    work = advice.small_work(incident)
    if work is None or advice.on_windows(incident):
        return try_small_work(incident)
    return Step(
        "run one small operation and list the CUDA libraries that load. If it fails, the install is at fault: mixed "
        "versions mean a mismatch, and matching ones a build without code for this GPU. If it passes, it is the job",
        f"LD_DEBUG=libs {work} 2>&1 | grep -E 'calling init.*lib(cu|nccl)|Error'",
    )


def _wrong_copies(here: Readiness, framework: Framework) -> Iterator[Remark]:
    for library in framework.libraries:
        if library.copy and (wrong := _unsuitable(here, framework, library, library.copy)):
            why, fix = wrong
            source = f" from {library.origin}" if library.shadowed else ""
            summary = f"{framework.title} loads {library.title(library.copy)}{source}, {why}"
            test = None if library.seen else _check_again(here)
            yield blocker(summary, _copies(here, library), _unshadow(here, library) or fix, test=test)
    if shadowing := [library for library in framework.libraries if library.shadowed and library.copy]:
        first = min(shadowing, key=lambda library: not library.is_main)
        more = f", and likewise {len(shadowing) - 1} more" if shadowing[1:] else ""
        summary = (
            f"{framework.title} loads {first.title(first.copy)} from {first.origin} "
            f"in place of the environment's {first.title(first.shadowed)}{more}"
        )
        yield ReportWarning("env.shadowed", summary, _copies(here, first))


def _unsuitable(here: Readiness, framework: Framework, library: LoadedLibrary, copy: Copy) -> tuple[str, Step] | None:
    """Why this copy will not do, and how to get one that does."""
    version = copy.version if library.name == "cudnn" else None
    if library.lacks:
        return f"which lacks {library.lacks}", _restore(here, framework, library)
    if version and framework.cudnn and version[:2] < framework.cudnn:
        return f"and needs {show_version(framework.cudnn)} or later", _restore(here, framework, library)
    old = [gpu for gpu in here.gpus if gpu.capability and gpu.capability < _TURING]
    if old and version and version >= _CUDNN_WITHOUT_VOLTA and framework.cuda and framework.cuda < (13,):
        pin = Step("install the last cuDNN that does", installer_of(here).install("--no-deps", CUDNN_BEFORE_TURING))
        fix = pin if (framework.cudnn or ()) < _CUDNN_WITHOUT_VOLTA else replace_framework(here, framework.name)
        return f"which no longer supports {old[0].name or old[0].label}", fix
    return None


def _unshadow(here: Readiness, library: LoadedLibrary) -> Step | None:
    if not (library.copy and library.shadowed):
        return None
    if library.route.startswith("LD_"):
        return advice.without_folder(library.route, here.machine.variables.get(library.route, ""), library.copy.path)
    folder = os.path.dirname(library.shadowed.path)
    return Step(f"remove the copy from {library.origin}, or put {folder} first on LD_LIBRARY_PATH")


def _copies(here: Readiness, library: LoadedLibrary) -> tuple[Evidence, ...]:
    seen = []
    if copy := library.copy:
        how = "was loaded by a probe" if library.seen else "wins the linker's search"
        seen.append(measured(copy.path, f"{library.title(copy)} {how}"))
        seen += [_overwrote(clash) for clash in here.software.wheel_clashes if clash[0] == copy.wheel][:1]
    if library.shadowed:
        seen.append(measured(library.shadowed.path, f"{library.title(library.shadowed)} is not used"))
    return tuple(seen)


def _overwrote(clash: tuple[str, ...]) -> Evidence:
    return measured("site-packages", " overwrote ".join(clash))


def _mixed_wheels(_: Readiness, software: Software) -> Iterator[Remark]:
    if clashes := software.wheel_clashes:
        more = f", and {len(clashes) - 1} more wheels clash" if clashes[1:] else ""
        summary = f"{clashes[0][0]} has overwritten the files of {clashes[0][1]}{more}"
        yield ReportWarning("env.mixed_wheels", summary, tuple(map(_overwrote, clashes)))


def _shadow_in_probe(here: Readiness, failure: ProbeFailure) -> Iterator[Remark]:
    """A copy that looked harmless is the first suspect once a probe has failed with an error that says little."""
    yield from suspicion(failure, "a library that it loaded may not suit it", "crashed")
    framework, result = failure.framework, failure.result
    if not (framework and failure.vague and len(result.gpus) <= 1):
        return
    for library in framework.libraries:
        if library.seen and library.route.startswith("LD_") and (fix := _unshadow(here, library)):
            loaded = f"{library.title(library.copy)} from {library.route}"
            summary = f"{framework.title} failed its probe with {loaded} in place of its own"
            seen = (result.quote, *_copies(here, library))
            yield Assessment("", "supported", summary, seen, (fix,), Step("do that, and check again"))
            return


def _lib_missing(incident: Incident) -> Answer | None:
    clue = incident.clue("library_not_found", "tool_not_found")
    if clue is None:
        return None
    summary = f"{clue.subject} is not installed, or not on the search path" if clue.subject else ""
    versioned = clue.subject and re.search(r"\.so\.\d|64_\d", clue.subject)
    return answer("hinted" if clue.weight == "clue" else "supported" if versioned else "shown", summary, clue)


def _not_found(here: Readiness, framework: Framework) -> Iterator[Remark]:
    if missing := [library for library in framework.libraries if library.copy is None]:
        seen = [measured("the linker's search", f"{library.file} is not found") for library in missing]
        more = f" and {len(missing) - 1} more CUDA libraries" if missing[1:] else ""
        fix = replace_framework(here, framework.name) if more else _restore(here, framework, missing[0])
        yield blocker(f"{framework.title} cannot find {missing[0].file}{more}", seen, fix, test=_check_again(here))


def _restore(here: Readiness, framework: Framework, library: LoadedLibrary) -> Step:
    part = {"cudart": "cuda-runtime", "cublasLt": "cublas"}.get(library.name, library.name).lower()
    wheels = [wheel for wheel in framework.wheels if re.match(rf"nvidia-(?:cuda-)?{part}(?:-cu\d+)?(?![\w-])", wheel)]
    if not wheels:
        return replace_framework(here, framework.name)
    command = installer_of(here).install("--force-reinstall", "--no-deps", wheels[0])
    return Step(f"install the {library.title()} that {framework.title} asks for", command)


def _check_again(here: Readiness) -> Step:
    return Step("run real work with it", shlex.join(["gpuwhy", "check", "--python", here.software.python]))


CAUSES = (
    Cause(
        "stack.lib_mismatch",
        "a CUDA library was loaded that is not the one this build needs",
        "Another copy of cuDNN, cuBLAS, NCCL or the runtime came first on the search path, or parts of two "
        "releases were mixed.",
        _test_libraries,
        check=_lib_mismatch,
        inspect=by_part(framework=_wrong_copies, wheels=_mixed_wheels, probe=_shadow_in_probe),
        fails_every_time=True,
    ),
    Cause(
        "stack.lib_missing",
        "a library or tool that the job needs is not found",
        "The loader or the framework looked for a part of CUDA by its exact name and version, and found none.",
        step(
            "see which versions are installed: another version only means that the build does not match them",
            "ldconfig -p | grep -E 'libcu|libnv|libnccl'; python -m pip list | grep -i nvidia",
        ),
        check=_lib_missing,
        inspect=by_part(framework=_not_found),
        fails_every_time=True,
    ),
)
