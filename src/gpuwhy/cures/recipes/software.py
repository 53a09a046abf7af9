"""Steps that replace or rebuild software, for this job's driver, card and installer."""

import re

from gpuwhy.cures import advice
from gpuwhy.cures.situation import Situation
from gpuwhy.diagnosis.incident import Incident, carried_architectures
from gpuwhy.knowledge.cuda_releases import driver_floor
from gpuwhy.knowledge.programs import PROGRAMS
from gpuwhy.model.findings import Step
from gpuwhy.model.units import show_driver, show_version

_EXTENSIONS = {
    "flash_attn": "flash-attn", "xformers": "xformers", "deepspeed": "deepspeed", "bitsandbytes": "bitsandbytes",
    "mmcv": "mmcv", "apex": "apex", "torch_scatter": "torch-scatter", "torch_sparse": "torch-sparse",
    "torchvision": "torchvision", "torchaudio": "torchaudio", "detectron2": "detectron2", "pytorch3d": "pytorch3d",
    "selective_scan_cuda": "mamba-ssm", "causal_conv1d": "causal-conv1d",
}  # fmt: skip
_IN_AN_EXTENSION = r"^(?!.*/(?:torch|tensorflow|jax|paddle)/).*(?:/\w*ops(?:/|\.py)|/csrc/|_cuda\w*[./]|_ext[./]|:nms$)"
_OF_THE_BUILD = ("no_kernel_image", "arch_unsupported", "cpu_build", "driver_too_old", "driver_insufficient")
_REPLACEABLE = ("torch", "vllm", "sglang", "tensorflow", "jax", "paddle", "cupy", "onnxruntime")


def _framework(situation: Situation) -> str | None:
    """A server that pins PyTorch is replaced whole."""
    incident = situation.incident
    pinning = next((program.id for program in situation.stack if program.pins_torch), None)
    seen = next((program.id for program in situation.stack if program.id in _REPLACEABLE), None)
    named = re.search("|".join(["torch", *_EXTENSIONS]), " ".join([incident.errors, *incident.calls]))
    return pinning or advice.base_framework(incident) or seen or (named and "torch")


def other_build(situation: Situation) -> Step | None:
    """The build that is installed is at fault, unless an extension is, so that one is not offered again."""
    return _replacement(situation, is_at_fault=not _is_an_extensions(situation.incident))


def _is_an_extensions(incident: Incident) -> bool:
    """Whether the kernel that has no code for the GPU is shown not to be the framework's."""
    is_the_frameworks = incident.symptom == "cpu_build" and "orch not compiled" in incident.errors
    if is_the_frameworks or incident.symptom not in ("no_kernel_image", "arch_unsupported", "cpu_build"):
        return False
    if re.search(r"(?:Error: |2 is )[Nn]ot compiled with GPU support", incident.errors):  # Detectron2 and its kin
        return True
    is_named = any(seen.fault.kernel for seen in incident.faults if seen.fault.symptom == "no_kernel_image")
    is_in_one = any(re.search(_IN_AN_EXTENSION, call) for call in incident.calls[-1:])
    is_served = incident.symptom != "cpu_build" and advice.build_serves_the_cards(incident)
    is_unserved = incident.capabilities and carried_architectures(incident.build) and not is_served
    return is_named or is_served or (not is_unserved and (is_in_one or _extension_of(incident) is not None))


def _extension_of(incident: Incident) -> str | None:
    """The one that the error or its last frames name."""
    text = " ".join([incident.fault.event.message, *incident.calls[-3:]])
    return next((project for module, project in _EXTENSIONS.items() if module in text), None)


def reinstall(situation: Situation) -> Step | None:
    return _replacement(situation, is_at_fault=situation.incident.symptom in _OF_THE_BUILD)


def _replacement(situation: Situation, *, is_at_fault: bool) -> Step | None:
    incident, framework = situation.incident, _framework(situation)
    if situation.vendor != "nvidia":
        return None
    name = PROGRAMS[framework].name if framework in PROGRAMS else advice.framework_name(incident)
    if framework is None and situation.programs:
        name = situation.programs[0].name
    failed_cuda = incident.build.cuda if is_at_fault and incident.build else None
    installer = advice.installer(incident)._replace(failed_cuda=failed_cuda)
    if "jetson" in situation.places and not incident.capabilities:
        return Step(f"install the build of {name} that NVIDIA makes for this JetPack: PyPI's has no code for Jetson")
    if incident.symptom in ("driver_too_old", "driver_insufficient") and installer.driver_cuda is None:
        text = f"install a build of {name}, or use an image, for the CUDA Version that this prints or an earlier one"
        return Step(f"{text}; that needs no root", "nvidia-smi")
    suited = "with CUDA" if incident.symptom == "cpu_build" else "for this driver and GPU"
    step = installer.replace(framework or "", name, suited)
    is_native = situation.is_finished and not situation.programs[0].paths  # it has no Python to install into
    if is_native:
        return Step(f"get a build of {situation.programs[0].name} that was made {suited}")
    # With no version to keep, the command would bring the newest, which only a build that is at fault is worth.
    is_blind = framework == "torch" and not is_at_fault and installer.version_of("torch") is None
    return Step(step.text.partition(";")[0]) if is_blind else advice.in_its_environment(incident, step)


def newer_driver(situation: Situation) -> Step:
    build, driver = situation.incident.build, situation.incident.driver
    floor = driver_floor(build.cuda) if build and build.cuda else None
    version = f" to {show_driver(floor)} or later" if floor and driver and (driver.version or ()) < floor else ""
    if situation.places & {"windows", "wsl"}:
        return Step(f"update NVIDIA's driver in Windows{version}")
    whose = "the host's NVIDIA driver" if "container" in situation.places else "NVIDIA's driver"
    return Step(f"update {whose}{version}, or ask an administrator to: it needs root")


def rebuild(situation: Situation) -> Step | None:
    incident, project = situation.incident, _extension_of(situation.incident)
    if project is None or situation.vendor != "nvidia":
        return None
    return advice.in_its_environment(incident, advice.installer(incident).rebuild(project))


def rebuild_for_the_card(situation: Situation) -> Step | None:
    incident = situation.incident
    if not _is_an_extensions(incident):
        return None
    text = "the kernel is an extension's: delete its build folder, and build it again with the CUDA toolkit"
    targets = ";".join(map(show_version, incident.capabilities))
    if _framework(situation) not in ("torch", None):
        return Step(f"{text}, for this GPU")
    command = advice.exported(incident, TORCH_CUDA_ARCH_LIST=targets) if targets else None
    return rebuild(situation) or Step(f"{text}, and this GPU's compute capability in TORCH_CUDA_ARCH_LIST", command)


def dump_the_kernel(situation: Situation) -> Step | None:
    if situation.incident.fault.kernel:
        return None
    command = advice.edited(situation.incident, lambda line: line.under_run("--dump"))
    return Step(
        "the line that reported it may be innocent: under `gpuwhy run --dump`, a core dump names the kernel", command
    )


RECIPES = (dump_the_kernel, other_build, reinstall, newer_driver, rebuild, rebuild_for_the_card)
