"""Commands written for this job: its own command line, interpreter and shell. Words from a log are always quoted."""

import os
import re
import shlex
from collections.abc import Callable, Mapping

from gpuwhy.cures.command_line import CommandLine, Unspellable, assignments
from gpuwhy.cures.install import Installer
from gpuwhy.diagnosis.failed_command import failed_command, interpreter_of
from gpuwhy.diagnosis.incident import Incident, Setting, carried_architectures
from gpuwhy.diagnosis.running_programs import places_of
from gpuwhy.knowledge.cuda_releases import serves
from gpuwhy.knowledge.settings import ON_ROCM
from gpuwhy.knowledge.shell_words import DROP_VARIABLES, program_name
from gpuwhy.model.facts import Build, Command, Convolution, Library, Package, Shell
from gpuwhy.model.findings import Step
from gpuwhy.model.units import MIB

_NAMES = {
    "torch": "PyTorch", "tensorflow": "TensorFlow", "paddle": "Paddle", "jax": "JAX", "cupy": "CuPy", "vllm": "vLLM",
    "onnxruntime": "ONNX Runtime", "sglang": "SGLang", "triton": "Triton",
}  # fmt: skip
_SEES_GPU = {
    "torch": (
        "import torch; print(torch.__version__, torch.version.cuda, torch.cuda.is_available(), "
        "torch.cuda.device_count())"
    ),
    "tensorflow": (
        "import tensorflow as tf; print(tf.test.is_built_with_cuda(), tf.config.list_physical_devices('GPU'))"
    ),
    "paddle": "import paddle; paddle.utils.run_check()",
    "jax": "import jax; print(jax.devices())",
    "cupy": "import cupy; cupy.show_config()",
    "onnxruntime": "import onnxruntime; print(onnxruntime.get_available_providers())",
}
_SMALL_WORK = {
    "torch": (
        "import torch; x = torch.ones(2, 8, 32, 32).cuda(); print((x @ x).sum(), torch.nn.Conv2d(8, 8, "
        "3).cuda()(x).sum())"
    ),
    "tensorflow": (
        "import tensorflow as tf; x = tf.ones((2, 32, 32, 8)); print(tf.keras.layers.Conv2D(8, 3)(x).device, (x[0, "
        "0] @ tf.ones((8, 8))).device)"
    ),
    "paddle": "import paddle; x = paddle.ones([256, 256]); print(paddle.matmul(x, x).sum())",
    "jax": "import jax.numpy as j; x = j.ones((256, 256)); print((x @ x).sum(), j.convolve(x[0], x[0]).sum())",
    "cupy": "import cupy; x = cupy.ones((256, 256)); print((x @ x).sum())",
}
QUEUE = Step("queue your job until a GPU is free: `gpuwhy run --gpus 1 --wait -- COMMAND`")
LIST_THE_BUS = Step("see whether this machine has a GPU at all", "lspci -d 10de:")
_RUN_IN_AN_ENVIRONMENT = ("poetry", "pixi", "pdm", "pipenv", "conda", "mamba", "micromamba")
_TORCH_TYPES = {"FLOAT": "float32", "HALF": "float16", "BFLOAT16": "bfloat16", "DOUBLE": "float64"}


def framework_name(setting: Setting) -> str:
    return _NAMES.get(setting.framework or "", setting.framework or "the framework")


def base_framework(setting: Setting) -> str | None:
    return "torch" if setting.framework in ("vllm", "sglang", "triton", "bitsandbytes") else setting.framework


def on_windows(setting: Setting) -> bool:
    return setting.platform.system == "windows"


def python(setting: Setting) -> str:
    path = interpreter_of(setting)
    return path if on_windows(setting) and " " not in path else shlex.quote(path)


def shell_of(setting: Setting) -> Shell:
    if setting.task is None and "notebook" in places_of(setting):
        return "notebook"
    command = failed_command(setting)
    return (command and command.typed and command.typed.shell) or ("cmd" if on_windows(setting) else "posix")


def job_line(setting: Setting, command: Command | None = None) -> CommandLine | None:
    """The job's whole command, with the reservation that it had; None if that is not known exactly."""
    command, task = command or failed_command(setting), setting.task
    if command is None or not (command.is_whole and command.words):
        return None
    try:
        line = CommandLine.of(command, "cmd" if on_windows(setting) else "posix")
    except Unspellable:
        return None
    if task is None or not task.gpus_requested:
        return line
    shared = ("--min-free", f"{task.min_free_bytes // MIB}MiB") if task.min_free_bytes else ()
    return line._replace(run_options=("--gpus", str(task.gpus_requested), *shared))


def edited(setting: Setting, edit: Callable[[CommandLine], CommandLine], command: Command | None = None) -> str | None:
    line = job_line(setting, command)
    try:
        return line and str(edit(line))
    except Unspellable:
        return None


def for_vendor(setting: Setting, variables: Mapping[str, str]) -> dict[str, str]:
    names = ON_ROCM if setting.platform.vendor == "amd" else {}
    return {names.get(name, name): value for name, value in variables.items()}


def rerun(setting: Setting, **variables: str) -> str | None:
    """The job's command with these variables; if that is not known, the line that sets them."""

    def edit(line: CommandLine) -> CommandLine:
        for name, value in for_vendor(setting, variables).items():
            line = line.with_variable(name, value)
        return line

    return edited(setting, edit) or exported(setting, **variables)


def exported(setting: Setting, **variables: str) -> str | None:
    """None where it would not reach the job."""
    command = failed_command(setting)
    if command and set(map(program_name, command.words[:3])).intersection(DROP_VARIABLES):
        return None
    try:
        return assignments(list(for_vendor(setting, variables).items()), shell_of(setting))
    except Unspellable:
        return None


def prove(setting: Setting) -> str | None:
    """The command that examines this record; None for a log, or one task of several, which cannot be rerun alone."""
    task = setting.task
    return f"gpuwhy prove {shlex.quote(task.folder)}" if task and (task.world_size or 1) == 1 else None


def sees_gpu(setting: Setting) -> str:
    code = _SEES_GPU.get(base_framework(setting) or "")
    return f'{python(setting)} -c "{code}"' if code else "nvidia-smi -L"


def small_work(setting: Setting) -> str | None:
    """A one-liner that uses cuBLAS and cuDNN, with none of the user's code."""
    code = _SMALL_WORK.get(base_framework(setting) or "")
    return f'{python(setting)} -c "{code}"' if code else None


def installer(setting: Setting) -> Installer:
    places = places_of(setting)
    packages = {each.framework: each.version for each in setting.all(Build) if each.version}
    packages |= {each.name: each.version for each in reversed(setting.all(Package))}
    return Installer(
        interpreter_of(setting),
        setting.driver.cuda if setting.driver else None,
        list(setting.capabilities),
        "uv" if "uv" in places and "conda" not in places else "conda" if "conda" in places else "pip",
        on_windows(setting),
        packages,
        None,
        [each.version for each in setting.all(Library) if each.name == "advised cuda" and each.version],
    )


def in_its_environment(setting: Setting, step: Step) -> Step:
    """An install, as it has to be typed to reach the job's environment; without its command if that is not known."""
    command, install = failed_command(setting), step.command
    if install and "portable" in places_of(setting) and interpreter_of(setting) == "python":
        return Step(f"{step.text} (with the python.exe in its python_embeded folder)")
    if install is None or command is None:
        return step
    first = program_name(command.words[0]) if command.words else ""
    if first in (*DROP_VARIABLES, "apptainer", "singularity") and first != "sudo":
        return Step(f"{step.text} (where the job runs)")
    if first in _RUN_IN_AN_ENVIRONMENT and "python" in command.words and interpreter_of(setting) == "python":
        runner = shlex.join(command.words[: command.words.index("python")])
        install = re.sub(r"(?<![^ ])python -m pip", lambda found: f"{runner} {found[0]}", install)
    if shell_of(setting) == "powershell":  # version 5 has no &&
        return Step(step.text, None if '"' in install else install.replace(" && ", "; "))
    return Step(step.text, install)


def build_serves_the_cards(setting: Setting) -> bool:
    carried, cuda = carried_architectures(setting.build), setting.build.cuda if setting.build else None
    return bool(setting.capabilities) and all(serves(carried, each, cuda) for each in setting.capabilities)


def without_folder(variable: str, value: str, path: str) -> Step:
    """The step that takes a library, or its folder, out of LD_PRELOAD or LD_LIBRARY_PATH."""
    folder = os.path.dirname(path)
    if variable == "LD_PRELOAD":
        stem = os.path.basename(path).partition(".")[0].partition("_")[0]
        entries = value.replace(" ", ":").split(":")
        kept = [entry for entry in entries if entry and not os.path.basename(entry).startswith(stem)]
    else:
        kept = [entry for entry in value.split(":") if os.path.normpath(entry) != folder]
    if len(kept) == len(value.split(":")):
        return Step(f"take the entry that leads to {folder} out of {variable}")
    command = f"export {variable}={shlex.quote(':'.join(kept))}" if any(kept) else f"unset {variable}"
    return Step(f"take it out of {variable}, here and wherever that is set", command)


def sharper_test(incident: Incident) -> Step | None:
    """A test that tells all the candidates apart, where the failure allows one."""
    if incident.crash:
        return None
    if incident.symptom == "crash" and not any(seen.fault.event.emitter == "python" for seen in incident.faults):
        text = "a process died of a segmentation fault, which leaves no traceback: rerun so that Python prints where"
        return Step(text, rerun(incident, PYTHONFAULTHANDLER="1"))
    return replay_convolution(incident)


def replay_convolution(incident: Incident) -> Step | None:
    """Runs the convolution that cuDNN failed on, alone, on each GPU. Only its numbers come from the log."""
    found = incident.all(Convolution)
    if not found or found[0].data_type not in _TORCH_TYPES or not 3 <= len(found[0].input_shape) <= 5:
        return None
    call = found[0]
    layout = {4: "channels_last", 5: "channels_last_3d"}.get(len(call.input_shape)) if call.channels_last else None
    tensor = f"lambda s, g: t.randn(s, dtype=t.{_TORCH_TYPES[call.data_type]}, device=g)" + (
        f".to(memory_format=t.{layout})" if layout else ""
    )
    arguments = ", ".join(str(list(each)) for each in (call.stride, call.padding, call.dilation))
    work = (
        f"t.conv{len(call.input_shape) - 2}d(r({list(call.input_shape)}, g), r({list(call.weight_shape)}, g), None, "
        f"{arguments}, {call.groups})"
    )
    code = f"import torch as t; r = {tensor}; [print(g, {work}.sum().item()) for g in range(t.cuda.device_count())]"
    return Step(
        "run the same convolution alone on each GPU. Failing on one points at that card or its other users; "
        "on all, at the CUDA stack; on none, at something earlier in the job",
        f'{python(incident)} -c "{code}"',
    )
