"""The framework's build does not suit the GPU."""

from collections.abc import Iterable

from gpuwhy.causes import advice, vendor
from gpuwhy.causes.cause import Answer, Cause, answer
from gpuwhy.causes.incident import Incident
from gpuwhy.facts import Support
from gpuwhy.findings import Step
from gpuwhy.units import show_version


def _arch(incident: Incident) -> Answer | None:
    build, name = incident.build, advice.framework_name(incident)
    stated = incident.library("stated cuda")
    cuda = build.cuda if build and build.cuda else None
    carried = build.architectures if build else ()
    if build and build.framework == "torch" and not carried and build.version and cuda:
        carried = vendor.torch_wheel_architectures(build.version, cuda)
    one_kind = len(incident.capabilities) == 1
    direct = incident.clue("no_kernel_image", "arch_unsupported")
    for capability, device in incident.capabilities.items():
        card = f"{device.name or 'this GPU'} (compute capability {show_version(capability)})"
        support: Support = "shown" if direct or (one_kind and incident.symptom != "illegal_address") else "supported"
        if carried and not vendor.serves(carried, capability):
            return answer(
                support,
                f"this {name} holds code for {' '.join(carried)}, and none for the {card}",
                direct,
                device,
                build,
            )
        if cuda and not vendor.toolkit_targets(cuda, capability):
            return answer(
                support,
                f"this {name} is built for CUDA {show_version(cuda)}, which cannot target the {card}",
                direct,
                device,
                build,
            )
        if not cuda and stated and stated.version and not vendor.toolkit_targets(stated.version, capability):
            return answer(
                "shown" if direct else "supported",
                f"CUDA {show_version(stated.version)} cannot target the {card}",
                direct,
                device,
                stated,
            )
        version = cuda or (stated.version if stated else None)
        if version and not direct and version[0] < vendor.FIRST_CUDA.get(capability, (0,))[0]:
            return answer(
                "supported", f"CUDA {show_version(version)} is older than the {card}", device, build if cuda else stated
            )
    named = next(
        (seen.fault for seen in incident.faults if seen.fault.symptom == "no_kernel_image" and seen.fault.kernel), None
    )
    if direct and named:
        support = "shown" if direct.severity != "note" else "supported"
        return answer(support, f"kernel {named.kernel} was not compiled for this GPU", direct, named)
    if (
        not direct
        and cuda
        and incident.capabilities
        and all(cuda >= vendor.FIRST_CUDA.get(each, (0,)) for each in incident.capabilities)
    ):
        known = ", ".join(map(show_version, incident.capabilities))
        if carried or incident.symptom != "invalid_image":
            return Answer("contradicted", f"a build for CUDA {show_version(cuda)} serves compute capability {known}")
    return None


def _build_for_the_gpu(incident: Incident) -> Iterable[Step]:
    build = incident.build
    targets = ";".join(map(show_version, incident.capabilities))
    rebuild = Step(
        "if the kernel is an extension's, rebuild that for this GPU, with no cached wheel (pip install "
        "--no-cache-dir --no-build-isolation)",
        f"export TORCH_CUDA_ARCH_LIST='{targets}'"
        if targets and advice.base_framework(incident) == "torch" and not advice.on_windows(incident)
        else None,
    )
    fits = bool(build and build.cuda and incident.capabilities) and all(
        vendor.serves(
            build.architectures or vendor.torch_wheel_architectures(build.version or "", build.cuda or ()), each
        )
        for each in incident.capabilities
        if build
    )
    missing = incident.clue("no_kernel_image")
    named = any(seen.fault.kernel for seen in incident.faults if seen.fault.symptom == "no_kernel_image")
    if fits or (missing and named):
        return rebuild, advice.reinstall(incident, "this GPU, if the kernel is its own")
    return advice.reinstall(incident, "this GPU"), rebuild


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


def _install_gpu_build(incident: Incident) -> Iterable[Step]:
    if incident.platform.system == "macos":
        yield Step('a Mac has no such GPU, and no install changes that: use the device "mps" or "cpu" in the code')
    elif "NCCL" in incident.fault.source.text and advice.on_windows(incident):
        yield Step('no Windows build has NCCL: pass backend="gloo" to init_process_group, or use WSL 2')
    else:
        yield advice.reinstall(incident)


CAUSES = (
    Cause(
        "stack.arch",
        "the build holds no code for this GPU's generation",
        "GPU code is compiled for particular generations. The framework, a library or an extension was built "
        "without this one, so its first kernel fails, under many different statuses.",
        _build_for_the_gpu,
        try_small_work,
        shown_by=("no_kernel_image", "arch_unsupported"),
        check=_arch,
    ),
    Cause(
        "stack.cpu_build",
        "the installed framework was built without CUDA",
        "A CPU-only build sees no GPU, whatever the machine has. Plain pip install gives one on Windows, and "
        "conda may pick one.",
        _install_gpu_build,
        lambda incident: Step("ask the framework what it was built with", advice.sees_gpu(incident)),
        shown_by=("cpu_build",),
        check=_cpu_build,
    ),
)
