"""Mistakes that show before the launch."""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence

from gpuwhy.host.gpus import Snapshot
from gpuwhy.host.visibility import openable, visible_gpus
from gpuwhy.knowledge.gpu_variables import hides_every_gpu, is_parameter_server, misspelt
from gpuwhy.model.findings import ReportWarning
from gpuwhy.model.units import show_size
from gpuwhy.record.gpu_facts import show_holder
from gpuwhy.record.schema import GpuUse

_NEARLY_FULL = 0.85
_ENGINES = ("docker", "podman", "nerdctl", "kubectl", "docker-compose", "podman-compose")
_STARTS = ("run", "exec", "start", "up")


def about_variables(words: Sequence[str], variables: Mapping[str, str], snapshot: Snapshot) -> Iterator[ReportWarning]:
    assigned = dict(word.split("=", 1) for word in _env_words(words))
    variables = {**variables, **assigned}
    for name in variables:
        if meant := misspelt(name):
            yield ReportWarning("env.typo", f"{name} is read by nothing; did you mean {meant}?")
    value = variables.get("CUDA_VISIBLE_DEVICES")
    gpus, count = visible_gpus(snapshot, variables), len(openable(snapshot))
    if is_parameter_server(words, variables):
        if gpus:
            summary = (
                "this parameter server can see GPUs, and TensorFlow will take the memory that its worker needs; "
                f"launch it with: gpuwhy run --gpus 0 -- {shlex.join(words)}"
            )
            yield ReportWarning("launch.ps_has_gpus", summary)
    elif value is not None and not gpus and (count or (snapshot.failure is not None and hides_every_gpu(value))):
        have = f" (this machine has {count}, numbered from 0)" if count else ""
        summary = f"CUDA_VISIBLE_DEVICES={value!r} hides every GPU{have}; if that is meant, say so with --gpus 0"
        yield ReportWarning("env.hides_gpus", summary)


def about_full_gpus(
    snapshot: Snapshot, variables: Mapping[str, str], uses: Sequence[GpuUse]
) -> Iterator[ReportWarning]:
    by_gpu = {use.gpu: use.holders for use in uses}
    for gpu in visible_gpus(snapshot, variables):
        if gpu.used_bytes and gpu.total_bytes and gpu.used_bytes >= _NEARLY_FULL * gpu.total_bytes:
            largest = max(by_gpu.get(gpu.position, ()), key=lambda held: held.used_bytes or 0, default=None)
            by = f", most of it by {show_holder(largest)}" if largest else ""
            summary = (
                f"GPU {gpu.position} is nearly full: {show_size(gpu.used_bytes)} of {show_size(gpu.total_bytes)} "
                f"is in use{by}; {_way_out(snapshot, variables)}"
            )
            yield ReportWarning("gpu.busy", summary)


def _way_out(snapshot: Snapshot, variables: Mapping[str, str]) -> str:
    from gpuwhy.launch.reservation.choice import Market, Request, kept_out

    market, request = Market(snapshot, ()), Request()
    if market.free([unit for gpu in visible_gpus(snapshot, variables) for unit in gpu.instances or (gpu,)], request):
        return "--gpus 1 would choose a free one"
    if hidden := kept_out(snapshot, variables, request, market):
        return f"{hidden}: unset it, and add --gpus 1"
    return "--gpus 1 --wait would queue until one is free"


def container_engine(words: Sequence[str]) -> str | None:
    """The program, if the command only asks it to start a container, whose processes are then not ours."""
    programs = [os.path.basename(word) for word in words]
    start = next((index for index, word in enumerate(programs) if word in _ENGINES), None)
    if start is None or (start and programs[0] not in ("sudo", "env", "nice", "time", "timeout", "nohup")):
        return None
    return programs[start] if any(word in _STARTS for word in words[start + 1 :]) else None


def about_container(engine: str, chose_gpus: bool) -> ReportWarning:
    choice = ", nor hand it the chosen GPUs" if chose_gpus else ""
    summary = (
        f"{engine} starts the job elsewhere, so gpuwhy cannot see its processes, libraries or library logs{choice}; "
        "install gpuwhy in the image, and put `gpuwhy run --` before the command inside the container"
    )
    return ReportWarning("launch.container", summary)


def _env_words(words: Sequence[str]) -> Iterator[str]:
    """The assignments in `env NAME=value ... command`."""
    if os.path.basename(words[0]) == "env":
        for word in words[1:]:
            if "=" not in word:
                return
            yield word
