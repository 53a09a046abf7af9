"""The processes that drive a job's GPUs, each followed through some stretches of time."""

from collections.abc import Sequence

from gpuwhy.diagnosis.card_load import WAITS_BELOW, busy, by_gpu, demand, has_pulses, mean
from gpuwhy.diagnosis.stack_activity import ON_THE_MODEL, Samples, Span, driving_thread, has_frame, samples_of
from gpuwhy.inside.own_code import is_own
from gpuwhy.knowledge import stack_activities as known
from gpuwhy.knowledge.stack_activities import Activity
from gpuwhy.model.activity import Reading, Stretch

COMPUTES = 0.5  # of a core
_FEWEST_STEPS, FEWEST_LAPS = 3, 4  # before what is done once in any job is a habit
_FEWEST_SAMPLES = 30  # in each stretch
_MUCH_OF_A_STRETCH = 1 / 3
_NEARLY_IDLE = 0.05


class Driver:
    def __init__(self, pid: int, stretches: Sequence[Stretch]) -> None:
        self.stretches = stretches
        self.profiles = [each for stretch in stretches for each in stretch.profiles if each.pid == pid]
        self.profile = self.profiles[-1]
        loads = by_gpu(each for stretch in stretches for each in stretch.readings if pid in each.pids)
        self.gpu = max(loads, key=lambda gpu: demand(loads[gpu]), default=None)  # it may only hold the others
        self.readings: list[Reading] = [] if self.gpu is None else loads[self.gpu]
        self._any_is_busy = sum(map(busy, loads.values()))  # at most: the parts of a split model take turns
        seen = [driving_thread(*pair) for pair in zip(self.profiles, stretches, strict=True)]
        self.as_seen = Samples(each for part in seen for each in part)
        self.steps = max(self.as_seen.turns("backward"), sum(stretch.steps_printed for stretch in stretches))
        self.runs_a_model = bool(self.as_seen.of(*ON_THE_MODEL))
        meant = self._meaning_of_waits()
        self.parts = [
            Samples(each._replace(activity=meant.get(each.activity, each.activity)) for each in part) for part in seen
        ]
        self.samples = Samples(each for part in self.parts for each in part)

    def _meaning_of_waits(self) -> dict[Activity, Activity]:
        """A loop that trains, or is being fed, gets its data from the queue. Any other waits for work to come."""
        trains = bool(self.as_seen.of("backward"))
        is_fed = any(use.computing >= COMPUTES for use in (self.profile.cpu, *self.profile.workers))
        return {"blocked": "input" if trains or is_fed else "serving", "sleeping": "sleeping" if trains else "serving"}

    @property
    def is_readable(self) -> bool:
        return all(len(part) >= _FEWEST_SAMPLES for part in self.parts)

    @property
    def share_in_a_model(self) -> float:
        """A line that only makes tensors may be that of a start-up."""
        in_the_framework = self.samples.of("model")
        called = sum(has_frame(each.calls, known.CALLS_A_MODEL) for each in in_the_framework)
        return (called + len(self.samples.of("backward"))) / max(len(self.samples), 1)

    @property
    def is_evaluating(self) -> bool:
        """A step of training also has parts without gradients, but comes back to the backward pass."""
        apart = frozenset() if self.as_seen.of("backward") else self.stretches[-1].kept_from_training
        shares = (mean(each.is_evaluation or not apart.isdisjoint(each.calls) for each in part) for part in self.parts)
        return any(share > _MUCH_OF_A_STRETCH for share in shares)

    @property
    def is_starting(self) -> bool:
        is_under_way = self.steps or self.runs_a_model or demand(self.readings) > WAITS_BELOW
        named = mean(each.is_named_as_start for each in self.samples) > 0.5 and not is_under_way
        return named or any(part.share("starting") > _MUCH_OF_A_STRETCH for part in self.parts)

    @property
    def is_stepping(self) -> bool:
        """The GPU is given work in every stretch. Its readings may miss a short step."""
        loads = ([each for each in stretch.readings if each.load.gpu == self.gpu] for stretch in self.stretches)
        pairs = zip(self.parts, loads, strict=True)
        return all(
            has_pulses(readings) or part.of("backward") or part.share_in(known.CALLS_A_MODEL)
            for part, readings in pairs
        )

    def keeps_stepping(self, span: Span) -> bool:
        """Steps before and after something do not make it a habit. When one was printed is known only roughly."""
        printed = sum(each.steps_printed for each in self.stretches) if span.is_throughout else 0
        return max(printed, self.as_seen.during(span).turns("backward")) >= _FEWEST_STEPS

    def repeats(self, activity: Activity) -> bool:
        """PyTorch's first compile comes back to one place for each layer, so there only steps tell."""
        found = self.samples.of(activity)
        by_laps = not found.share_in(known.TORCH_COMPILER) and self.samples.laps(activity) >= FEWEST_LAPS
        return by_laps or self.keeps_stepping(self.samples.span_of(found))

    def doing(self, activity: Activity, samples: Samples) -> Samples:
        """A line that nothing explains is Python's work only if the model is seen elsewhere, or hardly runs at all.

        It may otherwise be the step itself: a call of a jitted function has no frames beneath it.
        """
        if activity != "python" or not (self.runs_a_model or demand(self.readings) < _NEARLY_IDLE):
            return samples.of(activity)
        found = samples.of("python", "unexplained")
        on_the_way = {frame for each in self.samples.of(*ON_THE_MODEL) for frame in each.calls}
        on_the_way -= {each.calls[-1] for each in found}
        return found if found.place() not in (None, *on_the_way) else samples.of("python")

    def held_up_by(self, activities: Sequence[Activity], samples: Samples) -> float:
        """A healthy job waits for its GPU at a sync, for as long as that is busy."""
        found = Samples(each for activity in activities for each in self.doing(activity, samples))
        return len(found) / len(samples) - min(len(found.of("sync", "unexplained")) / len(samples), self._any_is_busy)

    def in_a_worker(self) -> Samples:
        """The samples in which one of its loader's workers was in the user's data set."""
        samples = samples_of(
            (calls for each in self.profiles for calls in each.worker_calls), self.stretches[-1].source
        )
        beneath = (each._replace(calls=each.calls[len(each.entered_at) :]) for each in samples.of("input"))
        return Samples(each for each in beneath if any(is_own(frame.file) for frame in each.calls))


def drivers_of(stretches: Sequence[Stretch]) -> list[Driver]:
    """Those that were there throughout."""
    lasting = set.intersection(*({each.pid for each in stretch.profiles} for stretch in stretches))
    return [Driver(each.pid, stretches) for each in stretches[-1].profiles if each.pid in lasting]
