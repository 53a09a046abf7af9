"""The warnings of a GPU that is unused, waits, is shared or is held back, in words.

A record keeps only the warning, so the rows of cures/general_slow.toml go by the words of its first evidence.
"""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpuwhy.diagnosis import card_load
from gpuwhy.diagnosis.drivers import Driver
from gpuwhy.diagnosis.gpu_wait import Wait, cores_of, shortage, workers_of
from gpuwhy.diagnosis.unused_gpus import Unused
from gpuwhy.inside.own_code import is_own
from gpuwhy.knowledge import stack_activities as known
from gpuwhy.knowledge.stack_activities import Activity
from gpuwhy.knowledge.waste import HOST, INPUT, SHARED, STRAGGLER, THROTTLED, UNUSED
from gpuwhy.model.activity import Reading
from gpuwhy.model.event_types import Frame
from gpuwhy.model.findings import Evidence, ReportWarning, Where
from gpuwhy.model.units import show_duration

# Each completes "the job ...".
DOES: dict[Activity, str] = {
    "starting": "starts up",
    "input": "waits for data",
    "saving": "saves checkpoints",
    "compiling": "compiles",
    "logging": "logs or plots",
    "sync": "copies to or from the GPU, or syncs with it",
    "python": "does other work on the CPU",
    "unexplained": "does other work on the CPU",
    "sleeping": "sleeps",
    "blocked": "waits for a lock, a queue or another process",
    "serving": "waits for input or a request",
    "collective": "waits for the other ranks",
    "backward": "runs the model",
    "model": "runs the model",
}
_SLOWED_BY = {"heat": "heat", "power brake": "the machine's power brake", "hardware": "its own protection"}


class Scene(NamedTuple):
    host: str | None
    rank: int | None  # of the task, if a launcher started several
    visible: Sequence[int] | None  # nvidia-smi's indices, in the job's order

    def where(self, gpu: int | None, frame: Frame | None = None, rank: int | None = None) -> Where:
        number = self.visible.index(gpu) if self.visible and gpu in self.visible else None
        place = Where(self.host, self.rank if rank is None else rank, number, gpu_index=gpu)
        return place._replace(file=frame.file, line=frame.line) if frame else place


def at(frame: Frame | None) -> str:
    return f", at {os.path.basename(frame.file)}:{frame.line}" if frame else ""


def who(driver: Driver) -> str:
    return f"pid {driver.profile.pid}" if driver.profile.rank is None else f"rank {driver.profile.rank}"


def named_gpus(gpus: Sequence[int]) -> str:
    return f"GPU{'s' * (len(gpus) > 1)} {', '.join(map(str, gpus))}"


def _counted(count: float, noun: str) -> str:
    return f"{count:.3g} {noun}{'s' * (count != 1)}"


def card_warnings(readings: Sequence[Reading], scene: Scene) -> Iterator[ReportWarning]:
    """What needs no stacks."""
    for gpu, own in card_load.by_gpu(each for each in readings if each.pids).items():
        span, where = show_duration(own[-1].time - own[0].time), scene.where(gpu)
        if other := card_load.neighbour(own):
            summary = f"{other.name}, which is not part of this job, takes {other.share:.0%} of GPU {gpu}'s time"
            summary += f", other processes take {other.others_share:.0%}" if other.others_share >= 0.01 else ""
            seen = f"over {span}, {other.name} ran for {other.share:.0%} of it, and this job for {other.own_share:.0%}"
            yield ReportWarning(SHARED, f"{summary}, and the job gets {other.own_share:.0%}", _by_nvml(seen), where)
        if slow := card_load.slowdown(own):
            heat = f", at {slow.celsius} °C" if slow.reason == "heat" and slow.celsius else ""
            why = _SLOWED_BY[slow.reason]
            summary = f"GPU {gpu} is held to {slow.clock_mhz} of its {slow.top_clock_mhz} MHz by {why}{heat}"
            yield ReportWarning(THROTTLED, summary, _by_nvml(f"over {span} of work, {why} slowed its clock"), where)
        elif link := card_load.full_link(own):
            rate, most = link.bytes_a_second / 1e9, card_load.link_capacity(link) / 1e9
            summary = (
                f"GPU {gpu} is on a narrow link, PCIe {link.generation} x{link.lanes}, "
                f"and the job's copies use {rate:.1f} of its {most:.1f} GB/s"
            )
            yield ReportWarning(THROTTLED, summary, _by_nvml(f"over {span}, its PCIe link was mostly in use"), where)


def _by_nvml(text: str) -> tuple[Evidence, ...]:
    return (Evidence("NVML", None, text),)


def wait_warning(wait: Wait, scene: Scene) -> ReportWarning:
    driver = wait.driver
    gpu = driver.gpu
    frame, detail = _place(wait), _detail(wait)
    does = DOES[wait.activity] + " again and again" * (wait.activity == "compiling")
    if wait.ranks_waiting:
        name = who(driver) if driver.profile.rank is not None or scene.rank is None else f"rank {scene.rank}"
        others = "the other rank waits" if wait.ranks_waiting == 1 else f"{wait.ranks_waiting} other ranks wait"
        kind, summary = STRAGGLER, f"{others} for {name} {wait.share:.0%} of the time, while that rank {does}"
    elif wait.activity == "input":
        kind, summary = INPUT, f"GPU {gpu} waits for data {wait.share:.0%} of the time"
    else:
        kind, summary = HOST, f"GPU {gpu} waits {wait.share:.0%} of the time while the job {does}"
    summary += at(frame) + (f": {detail}" if detail else "")
    if wait.samples:
        count = len(driver.samples)
        seen = f"in {len(wait.samples)} of {count} samples {who(driver)} {does}{_beneath(wait)}"
    else:
        seen = (
            f"the loader's workers are always busy, and {who(driver)} uses {driver.profile.cpu.computing:.0%} of a core"
        )
    evidence = [Evidence("stacks" if wait.samples else "/proc", None, seen + (f"; {detail}" if detail else ""))]
    if gpu is not None:
        span = show_duration(sum(each.seconds for each in driver.stretches))
        evidence += _by_nvml(f"GPU {gpu} was busy for {card_load.busy(driver.readings):.0%} of {span}")
    return ReportWarning(kind, summary, tuple(evidence), scene.where(gpu, frame, driver.profile.rank))


def _place(wait: Wait) -> Frame | None:
    """The line `trainer.train()` says less than that of the data set, in a worker."""
    frame = wait.samples.place()
    loops_itself = wait.samples.share_in(known.TRAINING_LOOPS) < 0.5
    return frame if wait.activity != "input" or loops_itself else wait.driver.in_a_worker().place() or frame


def _beneath(wait: Wait) -> str:
    """The library's call, and the libraries whose settings can mend it."""
    samples, source = wait.samples, wait.driver.stretches[-1].source
    entries = [each.entered_at[-1] for each in samples if not is_own(each.entered_at[-1].file)]
    call = max(entries, key=entries.count).function if len(entries) > len(samples) / 2 else None
    if (place := samples.place()) and (native := re.search(known.NATIVE_CALLS_IN_CURES, source.get(place, ""))):
        call = native[0]
    under = [name for name, frames in known.NAMED_IN_CURES.items() if samples.share_in(frames) > 0.5]
    return (f", in {call}()" if call and not call.startswith(("_", "<")) else "") + "".join(
        f", under {name}" for name in under
    )


def _detail(wait: Wait) -> str:
    if wait.activity != "input":
        return ""
    lacks, workers = shortage(wait), len(workers_of(wait))
    if lacks == "restarts":
        return "the loader starts its workers anew for each pass"
    loader = f"the loader has {_counted(workers, 'worker') if workers else 'no workers'}"
    if not workers and not wait.samples.share_in(known.TORCH_LOADER):
        loader = "the job makes its batches itself, with no workers"
    inside = wait.driver.in_a_worker().place()
    spent = f", mostly{at(inside)[1:]}" if inside and workers and inside != _place(wait) else ""
    why = {"workers": "", "cores": ", and too few free cores", "reads": ", and its time goes in waiting for reads"}
    return f"{loader}{spent}{why[lacks]} ({_counted(cores_of(wait), 'core')} allowed)"


def unused_warning(unused: Unused, scene: Scene) -> ReportWarning:
    gpus, frame, span = named_gpus(unused.gpus), unused.samples.place(), show_duration(unused.seconds)
    is_plural = len(unused.gpus) > 1
    given = f"{unused.grant} for the job" if unused.grant else "within the job's reach"
    if len(unused.gpus) < unused.given:
        used = unused.given - len(unused.gpus)
        summary = f"the job uses {used} of the {unused.given} GPUs {given}: {gpus} did nothing in {span} of its work"
        seen = f"the job ran on only {used} of its {unused.given} GPUs"
    else:
        instead = "its model runs on the CPU" if unused.model_is_on_the_cpu else "it computes on the CPU"
        summary = f"{gpus} {'are' if is_plural else 'is'} {given}, but did nothing in {span}: {instead}{at(frame)}"
        held = "holds memory on a GPU, and ran nothing there" if unused.driver and unused.driver.readings else None
        seen = f"the job {held or 'has had no process on a GPU'}; {instead}"
    return ReportWarning(UNUSED, summary, _by_nvml(seen), scene.where(unused.gpus[0], frame))
