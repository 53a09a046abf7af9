"""Decides when a running job's stacks are worth sampling, and warns once of each way in which it wastes its GPUs."""

import time
from collections.abc import Callable, Mapping

from gpuwhy.diagnosis.card_load import by_gpu, has_pulses
from gpuwhy.diagnosis.drivers import drivers_of
from gpuwhy.diagnosis.gpu_wait import Wait, wait_in
from gpuwhy.diagnosis.unused_gpus import LONGEST_START_SECONDS, Unused, as_a_waste
from gpuwhy.engine.slowness import Scene, card_warnings, named_gpus, unused_warning, wait_warning
from gpuwhy.host.readings import own_pids
from gpuwhy.host.stretch_watch import StretchWatch
from gpuwhy.knowledge.gpu_variables import grant_of
from gpuwhy.knowledge.waste import HOST, INPUT, STRAGGLER, UNUSED
from gpuwhy.launch.monitor.gpu_sampler import Sampler
from gpuwhy.launch.monitor.idle_time import Disuse, Waiting
from gpuwhy.model.activity import Stretch
from gpuwhy.model.findings import ReportWarning, Unchecked
from gpuwhy.record.write import Recorder

_STRETCH_SECONDS, _RATE = 10, 15
_CARD_SECONDS = 20
_UNUSED_SECONDS = 30
_MOST_STRETCHES = 3
# After each look that found nothing. A stretch costs about 0.1 s for each process, so the later ones are for each.
_FIRST_PAUSES, _LATER_PAUSES = (0, 15), (100, 200, 400)
_WAITS, _RECOVERED = (INPUT, HOST, STRAGGLER), "harmless.recovered"


class _Turns:
    """When stacks may next be sampled."""

    def __init__(self) -> None:
        self._due, self._misses = 0.0, 0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def rest(self) -> None:
        """A job that hovers at the threshold must not be warned of and cleared by turns."""
        self._due = time.monotonic() + LONGEST_START_SECONDS

    def missed(self, processes: int) -> None:
        pauses = (*_FIRST_PAUSES, *(pause * max(processes, 1) for pause in _LATER_PAUSES))
        self._due = time.monotonic() + pauses[min(self._misses, len(pauses) - 1)]
        self._misses += 1


class PaceJudge:
    def __init__(
        self,
        recorder: Recorder,
        sampler: Sampler,
        variables: Mapping[str, str],
        pids: Callable[[], list[int]],
        progress: Callable[[], int],
        warn: Callable[[ReportWarning], None],
        pause: Callable[[float], bool],
    ) -> None:
        self.stretches = StretchWatch(pids, pause, _RATE)
        self._recorder, self._sampler, self._progress, self._warn = recorder, sampler, progress, warn
        record = recorder.record
        self._scene = Scene(record.host.name, record.task.rank, record.visible)
        grant = "reserved" if record.gpus_requested else grant_of(variables, len(record.visible or ()))
        self._disuse = Disuse(sampler, pids, record.visible or (), grant)
        self._waiting: dict[int, Waiting] = {}
        self._started = time.monotonic() - (time.time() - (record.started or 0))
        self._looked_at, self._printed = self._started, 0
        self._while_stepping, self._while_unused = _Turns(), _Turns()
        self._told: set[str] = set()

    def look(self) -> None:
        waits = self._catch_up()
        if waits and self._told.isdisjoint(_WAITS) and self._while_stepping.is_due:
            self._sample(self._while_stepping)
        elif self._unused_for(_UNUSED_SECONDS - _STRETCH_SECONDS) and self._while_unused.is_due:
            self._sample(self._while_unused)

    def _catch_up(self) -> bool:
        """True if a GPU waits while the job goes on. A short step may show only in the output."""
        now, activity, unused = time.monotonic(), self._sampler.activity, self._disuse.unused
        passed, readings = now - self._looked_at, by_gpu(each for each in activity.since(self._looked_at) if each.pids)
        has_printed, self._printed, self._looked_at = self._progress() > self._printed, self._progress(), now
        pulses = {gpu: has_pulses(own) for gpu, own in readings.items()}
        stepping = [gpu for gpu, ran in pulses.items() if ran] or (list(pulses) if has_printed else [])
        for gpu in readings.keys() & {*stepping, *self._waiting}:
            self._waiting.setdefault(gpu, Waiting()).add(readings[gpu], passed)
        self._disuse.add(pulses, passed)
        if unused and UNUSED in self._told:
            self._note_use_of(unused)
        if self._waiting and all(each.was_only_slow_to_start for each in self._waiting.values()):
            for kind in self._told & {INPUT, HOST}:
                self._withdraw(kind, "the GPU is busy now, so the warning of its wait no longer holds")
                self._while_stepping.rest()
        recent = activity.since(now - _CARD_SECONDS)
        if recent and recent[0].time < now - 0.8 * _CARD_SECONDS:
            for warning in card_warnings(recent, self._scene):
                self._tell(warning)
        return any(self._waiting[gpu].matters for gpu in stepping)

    def _note_use_of(self, unused: Unused) -> None:
        still = self._disuse.unused.gpus if self._disuse.unused else ()
        if used := [gpu for gpu in unused.gpus if gpu not in still]:
            self._told.discard(UNUSED)
            if unused.seconds < LONGEST_START_SECONDS:
                self._withdraw(UNUSED, f"the job now uses {named_gpus(used)}, after a long start")

    def _withdraw(self, kind: str, why: str) -> None:
        self._told.discard(kind)
        self._recorder.replace_warnings(kind, [])
        self._say(ReportWarning(_RECOVERED, why))

    def _unused_for(self, seconds: float) -> Unused | None:
        unused = self._disuse.unused
        return unused if unused and unused.seconds >= seconds and UNUSED not in self._told else None

    def _sample(self, turns: _Turns) -> None:
        """A wait is told once two stretches running show it."""
        seen: list[Stretch] = []
        while len(seen) < _MOST_STRETCHES:
            if (stretch := self._next_stretch(with_worker=bool(seen))) is None:
                return
            seen.append(stretch)
            unused = self._unused_for(_UNUSED_SECONDS)
            if unused and (waste := as_a_waste(unused, drivers_of([stretch]))):
                return self._tell(unused_warning(waste, self._scene))
            wait = self._wait_in(seen) if self._told.isdisjoint(_WAITS) else None
            if wait is None:
                self._note_blindness(stretch)
                break
            if len(seen) > 1 and wait.is_settled:
                return self._tell(wait_warning(wait, self._scene))
        turns.missed(len(seen[-1].profiles))

    def _wait_in(self, seen: list[Stretch]) -> Wait | None:
        is_young = time.monotonic() - self._started < LONGEST_START_SECONDS
        is_long = any(each.is_most_of_the_job for each in self._waiting.values())
        return wait_in(drivers_of(seen), is_young=is_young, evaluation_counts=is_long)

    def _note_blindness(self, stretch: Stretch) -> None:
        if stretch.profiles and not any(each.threads for each in stretch.profiles):
            self._recorder.note(Unchecked("why a GPU waited", stretch.profiles[0].unreadable or ""))

    def _next_stretch(self, *, with_worker: bool) -> Stretch | None:
        start, printed = time.monotonic(), self._progress()
        stretch = self.stretches.watch(_STRETCH_SECONDS, own_pids(self._sampler.uses), with_worker=with_worker)
        if stretch is None:
            return None
        self._catch_up()
        readings = tuple(self._sampler.activity.since(start))
        return stretch._replace(readings=readings, steps_printed=self._progress() - printed)

    def _tell(self, warning: ReportWarning) -> None:
        if warning.id not in self._told:
            from gpuwhy.launch.final_report import with_its_cures

            self._told.add(warning.id)
            self._recorder.note(warning)
            self._say(with_its_cures(warning, self._recorder))

    def _say(self, warning: ReportWarning) -> None:
        """Hundreds of tasks would each say the same of their loader."""
        if not self._scene.rank or warning.id not in (INPUT, HOST, UNUSED, _RECOVERED):
            self._warn(warning)
