"""One look at this machine and one environment, as facts for the engine."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence

from gpuwhy.check.overview import overview
from gpuwhy.check.reservations import read_reservations
from gpuwhy.diagnosis.readiness import is_foreign
from gpuwhy.host import kernel_ring
from gpuwhy.host.installed_software import read_software, with_all_code, with_results
from gpuwhy.host.live import live_facts
from gpuwhy.host.machine import read_machine
from gpuwhy.host.nvml import Nvml
from gpuwhy.host.python_environment import Environment, inspect
from gpuwhy.knowledge.gpu_variables import KNOWN_VARIABLES, misspelt
from gpuwhy.model.errors import UserError
from gpuwhy.model.facts import Build, Fact, Library, Platform, Unknown, Variable
from gpuwhy.model.findings import Unchecked
from gpuwhy.model.inspected import REAL_WORK, Inspection, measured, undecided
from gpuwhy.model.installed import ProbeFailure, ProbeResult, Software
from gpuwhy.model.machine_state import Machine


def observe(nvml: Nvml, python: str | None, quick: bool, limit_seconds: float) -> list[Fact]:
    """`python` is the job's interpreter: if None, an activated environment's, ./.venv's, or the one on PATH."""
    unchecked: list[Unchecked] = []
    environment = _environment(python, unchecked)
    software = read_software(environment) if environment else None
    variables = environment.variables if environment else dict(os.environ)
    kernel = kernel_ring.recent_lines()
    snapshot = nvml.snapshot()
    machine = read_machine(snapshot, variables, () if isinstance(kernel, Unknown) else kernel)
    if isinstance(kernel, Unknown) and machine.gpus:
        unchecked.append(Unchecked("recent Xids in the kernel log", kernel.reason))
    reservations = read_reservations(snapshot, machine, warn=quick)  # real work says itself which GPUs it passed over
    if software:
        software = with_all_code(software, [gpu.capability for gpu in machine.gpus if gpu.capability])
    results: list[ProbeResult] = []
    failures: list[ProbeFailure] = []
    if quick:
        unchecked.append(Unchecked(REAL_WORK, "--quick skips it"))
    else:
        from gpuwhy.check.real_work import probe, read_results

        results, unprobed = probe(machine, environment, software, limit_seconds, nvml)
        software = with_results(software, environment, results) if software and environment else None
        failures, inconclusive = read_results(results)
        unchecked += [*unprobed, *inconclusive]
    unchecked[:0] = _unseen(machine, software, results)
    facts = live_facts(snapshot=snapshot) if snapshot.failure is None else []
    facts += [*_descriptions(machine, software), *_variables(variables)]
    facts += [overview(machine, software, results, reservations.states), *reservations.facts]
    return [*facts, Inspection(machine, software, tuple(results), tuple(failures), tuple(unchecked))]


def _interpreter_in(folder: str) -> str | None:
    inside = (os.path.join(folder, *parts) for parts in (("bin", "python"), ("Scripts", "python"), ("python",)))
    return next(filter(None, map(shutil.which, inside)), None)


def _projects_interpreter() -> str | None:
    """uv and Poetry run jobs in ./.venv without activating it. conda activates its base unasked, in every shell."""
    activated = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_DEFAULT_ENV", "") not in ("", "base")
    return None if activated else _interpreter_in(".venv")


def _environment(python: str | None, unchecked: list[Unchecked]) -> Environment | None:
    if python is not None:
        python = os.path.expanduser(python)
        found = _interpreter_in(python) if os.path.isdir(python) else shutil.which(python)
        if found is None:
            raise UserError(f"--python {python}: no interpreter is there; give the path of the job's python")
    elif not (found := _projects_interpreter() or shutil.which("python") or shutil.which("python3")):
        unchecked.append(Unchecked("the Python environment", "there is no python on PATH; name one with --python"))
        return None
    environment = inspect(os.path.abspath(found))
    if isinstance(environment, Unknown):
        if python is not None:
            raise UserError(f"--python: {environment.reason}")
        unchecked.append(undecided(environment.reason))
        return None
    return environment


def _unseen(machine: Machine, software: Software | None, results: Sequence[ProbeResult]) -> Iterator[Unchecked]:
    answering = [gpu for gpu in machine.visible if not gpu.trouble]
    if silent := [gpu.label for gpu in answering if gpu.ecc_uncorrected is None and gpu.remap_failed is None]:
        yield Unchecked(f"the ECC errors and remapped rows of {', '.join(silent)}", "NVML does not report them")
    probed = {result.framework for result in results}
    for framework in software.frameworks if software else ():
        name = framework.title
        if is_foreign(framework, machine):
            yield Unchecked(name, "gpuwhy judges builds only for NVIDIA's GPUs")
        elif framework.cuda is None:
            yield Unchecked(f"which CUDA {name} was built for", "its files do not say")
        elif framework.cuda and machine.files.system == "windows":
            yield Unchecked(f"the libraries, architectures and extensions of {name}", "binaries are read only on Linux")
        elif framework.cuda and not machine.gpus:
            yield Unchecked(f"{name} against the driver and the GPUs", "no GPU can be seen")
        elif framework.cuda and not (framework.code.architectures or framework.name in probed):
            yield Unchecked(f"the architectures of {name}", "only running it shows them")


def _descriptions(machine: Machine, software: Software | None) -> Iterator[Fact]:
    files = machine.files
    yield Platform(
        measured("this machine", files.system + ", in a container" * files.container),
        files.system,
        "nvidia" if machine.gpus else None,
        files.container,
        "slurm" if machine.in_slurm else None,
        software.python if software else None,
    )
    for framework in software.frameworks if software else ():
        source = measured(framework.source, framework.title)
        yield Build(source, framework.name, framework.version, framework.cuda, None, framework.code.architectures)
        for library in framework.libraries:
            if library.copy and library.is_main:
                source = measured(library.copy.path, f"{library.title()} of {framework.title}")
                yield Library(source, library.name, library.copy.version, library.copy.path)


def _variables(variables: Mapping[str, str]) -> Iterator[Variable]:
    for name, value in sorted(variables.items()):
        if name in (*KNOWN_VARIABLES, "LD_LIBRARY_PATH", "LD_PRELOAD") or misspelt(name):
            yield Variable(measured("the environment", f"{name}={value}"), name, value)
