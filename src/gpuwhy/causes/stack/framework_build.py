"""The framework's build does not suit the GPU."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from gpuwhy.cures import advice
from gpuwhy.cures.install import rebuild_extension, replace_framework
from gpuwhy.diagnosis.cause import Answer, Cause, Remark, answer, blocker, by_part
from gpuwhy.diagnosis.incident import Incident, carried_architectures
from gpuwhy.knowledge.cuda_releases import FIRST_CUDA, serves, toolkit_targets
from gpuwhy.model.facts import Device, Fault, Support
from gpuwhy.model.findings import Evidence, Step
from gpuwhy.model.inspected import measured
from gpuwhy.model.units import Version, show_version

if TYPE_CHECKING:
    from gpuwhy.diagnosis.readiness import Readiness
    from gpuwhy.model.installed import Extension, Framework
    from gpuwhy.model.machine_state import GpuState


def _reaches(capability: Version, architectures: Sequence[str], cuda: Version | None = None) -> bool:
    """Whether a build runs on a GPU: by the code that it holds, or failing that by what its CUDA can target."""
    return serves(architectures, capability, cuda) if architectures else not cuda or toolkit_targets(cuda, capability)


def _misfit(incident: Incident, capability: Version, device: Device) -> Answer | None:
    """What the versions alone say against one card."""
    build, stated, name = incident.build, incident.library("stated cuda"), advice.framework_name(incident)
    card = f"{device.name or 'this GPU'} (compute capability {show_version(capability)})"
    if build and not _reaches(capability, carried := carried_architectures(build), build.cuda):
        built = f"is built for CUDA {show_version(build.cuda or ())}, which cannot target"
        what = f"holds code for {' '.join(carried)}, and none for" if carried else built
        return answer("shown", f"this {name} {what} the {card}", device, build)
    cuda, source = (build.cuda, build) if build and build.cuda else (stated and stated.version, stated)
    first = FIRST_CUDA.get(capability, (0,))
    if cuda and (cuda[0] < first[0] or not toolkit_targets(cuda, capability)):
        return answer("supported", f"CUDA {show_version(cuda)} does not suit the {card}", device, source)
    return None


def _kernel_without_code(incident: Incident) -> Fault | None:
    missing = (seen.fault for seen in incident.faults if seen.fault.symptom == "no_kernel_image")
    return next((fault for fault in missing if fault.kernel), None)


def _arch(incident: Incident) -> Answer | None:
    direct, cards = incident.clue("no_kernel_image", "arch_unsupported"), incident.capabilities
    if misfit := next(filter(None, (_misfit(incident, *card) for card in cards.items())), None):
        if direct:
            return Answer("shown", misfit.summary, (direct.source, *misfit.evidence))
        # With several kinds of card named, the job may have run on another.
        return (
            misfit
            if len(cards) == 1 and incident.symptom != "illegal_address"
            else misfit._replace(support="supported")
        )
    if direct and (named := _kernel_without_code(incident)):
        support: Support = "supported" if direct.weight == "clue" else "shown"
        return answer(support, f"kernel {named.kernel} was not compiled for this GPU", direct, named)
    cuda = incident.build.cuda if incident.build else None
    new_enough = cuda and cards and all(cuda >= FIRST_CUDA.get(each, (0,)) for each in cards)
    if cuda and new_enough and not direct and incident.symptom != "invalid_image":
        known = ", ".join(map(show_version, cards))
        return Answer("contradicted", f"a build for CUDA {show_version(cuda)} serves compute capability {known}")
    return None


def _framework_code(here: Readiness, framework: Framework) -> Iterator[Remark]:
    if cuda := framework.cuda:
        architectures = framework.code.architectures
        # One that compiles its kernels as it runs reaches any later GPU, but none that its CUDA has dropped.
        gpus = [gpu for gpu in here.gpus if architectures or (gpu.capability or ()) < (7, 5)]
        gpus = [gpu for gpu in gpus if not serves(architectures, gpu.capability or (), cuda)]
        fix = replace_framework(here, framework.name, failed_cuda=cuda)
        yield from _no_code(framework.title, gpus, architectures, (*cuda, 9)[:2], [framework.targets], fix)


def _extension_code(here: Readiness, extension: Extension) -> Iterator[Remark]:
    """Many packages ship a binary for each generation, and pick among them."""
    architectures = [target for binary in extension.with_code for target in binary.code.architectures]
    seen = [binary.code.evidence(binary.path) for binary in extension.with_code[:3]]
    remove = Step("if it does not support this GPU and the job does not need it, uninstall it")
    name, rebuild = f"the extension {extension.name}", rebuild_extension(here, extension)
    gpus = [gpu for gpu in here.gpus if not serves(architectures, gpu.capability or (), here.driver_cuda)]
    yield from _no_code(name, gpus, architectures, None, seen, rebuild, remove)


def _no_code(
    name: str, gpus: Sequence[GpuState], targets: Sequence[str], cuda: Version | None, seen: list[Evidence], *fix: Step
) -> Iterator[Remark]:
    for gpu in [gpu for gpu in gpus if gpu.capability and not _reaches(gpu.capability, targets, cuda)][:1]:
        capability = f"compute capability {show_version(gpu.capability or ())}"
        summary = f"{name} holds no code for {gpu.label}, {gpu.name or 'a card'} of {capability}"
        yield blocker(summary, [*seen, measured("NVML", f"{gpu.label} has {capability}")], *fix, where=gpu.where)


def try_small_work(incident: Incident) -> Step:
    text = (
        "run one small operation with none of your code: failing the same way means the install; passing means the "
        "job, or an extension"
    )
    command = advice.small_work(incident)
    return advice.replay_convolution(incident) or Step(text, command)


def _cpu_build(incident: Incident) -> Answer | None:
    build = incident.build
    if build and build.cuda == ():
        return answer(
            "shown",
            f"the installed {advice.framework_name(incident)} was built without CUDA",
            incident.clue("cpu_build"),
            build,
        )
    if incident.symptom != "cpu_build" and incident.clue(
        "no_device", "driver_too_old", "driver_mismatch", "driver_insufficient"
    ):
        return Answer("contradicted", "it called CUDA, which a build without CUDA cannot do")
    if build and build.cuda and not incident.clue("cpu_build"):
        return Answer("contradicted", f"it is built for CUDA {show_version(build.cuda)}")
    return None


def _without_cuda(here: Readiness, framework: Framework) -> Iterator[Remark]:
    if framework.cuda == ():
        fix = replace_framework(here, framework.name)
        yield blocker(f"{framework.title} was built without CUDA", [framework.built], fix)


CAUSES = (
    Cause(
        "stack.arch",
        "the build holds no code for this GPU's generation",
        "GPU code is compiled for particular generations. The framework, a library or an extension was built "
        "without this one, so its first kernel fails, under many different statuses.",
        try_small_work,
        shown_by=("no_kernel_image", "arch_unsupported"),
        check=_arch,
        inspect=by_part(framework=_framework_code, extension=_extension_code),
        fails_every_time=True,
    ),
    Cause(
        "stack.cpu_build",
        "the installed framework was built without CUDA",
        "A CPU-only build sees no GPU, whatever the machine has. Plain pip install gives one on Windows, and "
        "conda may pick one.",
        lambda incident: Step("ask the framework what it was built with", advice.sees_gpu(incident)),
        shown_by=("cpu_build",),
        check=_cpu_build,
        inspect=by_part(framework=_without_cuda),
        fails_every_time=True,
    ),
)
