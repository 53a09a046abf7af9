"""One failure with all that is known around it, as the causes ask about it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import islice, takewhile
from typing import TYPE_CHECKING, TypeVar

from gpuwhy.diagnosis.fates import Seen
from gpuwhy.diagnosis.outcome import Outcome, outcomes
from gpuwhy.diagnosis.root_fault import Root, root_fault
from gpuwhy.inside.own_code import is_own
from gpuwhy.knowledge.cuda_releases import cuda_of_driver
from gpuwhy.knowledge.gpu_models import capability_of
from gpuwhy.knowledge.priors import priors
from gpuwhy.knowledge.wheels import tensorflow_cuda, torch_wheel_architectures
from gpuwhy.model.event_types import Event, Frame, Output
from gpuwhy.model.facts import (
    Assessment,
    Build,
    Command,
    Device,
    Driver,
    Fact,
    Fault,
    Holder,
    Library,
    Look,
    LooseFrames,
    Package,
    Platform,
    Reservation,
    Task,
    Variable,
    observed,
)
from gpuwhy.model.findings import Evidence, ReportWarning
from gpuwhy.model.symptoms import Symptom
from gpuwhy.model.units import Version

if TYPE_CHECKING:
    from gpuwhy.diagnosis.fatal_crash import FatalCrash
    from gpuwhy.diagnosis.ledger import Ledger

Kind = TypeVar("Kind")
_ABSURD_BYTES = 1 << 50  # no shape is this wrong: a size was never set
_MOST_CALLS = 200
_is_own = lru_cache(maxsize=1000)(is_own)
_OF_A_LOADERS_WORKER = r"DataLoader worker|encountered in worker"


def user_frame(frames: Sequence[Frame]) -> Frame | None:
    """The innermost frame of the user's own code."""
    return next((frame for frame in reversed(frames) if _is_own(frame.file)), None)


def carried_architectures(build: Build | None) -> tuple[str, ...]:
    """The generations that a build holds code for; empty if not known."""
    if build and not build.architectures and build.framework == "torch" and build.version and build.cuda:
        return torch_wheel_architectures(build.version, build.cuda)
    return build.architectures if build else ()


class Setting:
    """The machine, the software and the launch, as far as the facts tell."""

    def __init__(self, facts: list[Fact], host: str | None = None, framework: str | None = None) -> None:
        self.facts = facts
        self.host = host
        self._named_framework = framework
        self._by_kind: dict[type, list[Fact]] = defaultdict(list)
        for fact in facts:
            self._by_kind[type(fact)].append(fact)

    def all(self, kind: type[Kind]) -> list[Kind]:
        return self._by_kind[kind]  # type: ignore[return-value]

    def looks(self, shape: type[Kind]) -> list[tuple[str, Kind]]:
        """What the hook saw of this shape, each with the path of its file."""
        return [(look.source.source, look.seen) for look in self.all(Look) if isinstance(look.seen, shape)]

    @cached_property
    def task(self) -> Task | None:
        tasks = self.all(Task)
        return next((task for task in tasks if task.host == self.host), tasks[0] if tasks else None)

    @cached_property
    def devices(self) -> list[Device]:
        return [device for device in self.all(Device) if self._is_here(device)]

    @cached_property
    def holders(self) -> list[Holder]:
        return [holder for holder in self.all(Holder) if self._is_here(holder)]

    def _is_here(self, fact: Device | Holder) -> bool:
        return fact.host is None or self.host is None or fact.host == self.host or fact.moment == "now"

    @cached_property
    def capabilities(self) -> dict[Version, Device]:
        found = ((device.capability or capability_of(device.name or ""), device) for device in reversed(self.devices))
        return {capability: device for capability, device in found if capability}

    @cached_property
    def framework(self) -> str | None:
        named = [build.framework for build in self.all(Build)] + [each.framework for each in self.all(Reservation)]
        return self._named_framework or (named[0] if len(set(named)) == 1 else None)

    @cached_property
    def build(self) -> Build | None:
        """All that is known of the failing framework's build; its source is the line that gave its CUDA."""
        framework = "torch" if self.framework in ("vllm", "sglang", "triton", None) else self.framework
        builds = [build for build in self.all(Build) if build.framework == framework]
        if not builds:
            return None
        with_cuda = next((build for build in builds if build.cuda is not None), builds[0])
        version = next((build.version for build in builds if build.version), None)
        official = tensorflow_cuda(version) if framework == "tensorflow" and version else None
        return with_cuda._replace(
            version=version,
            cuda=official if with_cuda.cuda is None else with_cuda.cuda,
            architectures=next((build.architectures for build in builds if build.architectures), ()),
        )

    @cached_property
    def driver(self) -> Driver | None:
        drivers = self.all(Driver)
        version = next((driver.version for driver in drivers if driver.version), None)
        cuda = next((driver.cuda for driver in drivers if driver.cuda), cuda_of_driver(version) if version else None)
        return Driver(drivers[0].source, version, cuda) if drivers else None

    def library(self, name: str) -> Library | None:
        return next((library for library in self.all(Library) if library.name == name), None)

    def package(self, pattern: str) -> Package | None:
        return next((package for package in self.all(Package) if re.fullmatch(pattern, package.name)), None)

    @cached_property
    def platform(self) -> Platform:
        """The first thing said about each of its fields."""
        platforms = self.all(Platform)
        columns = zip(*platforms, strict=True) if platforms else [()] * len(Platform._fields)
        return Platform(*(next((value for value in column if value is not None), None) for column in columns))  # type: ignore[arg-type]

    @cached_property
    def launch(self) -> list[Command | Variable]:
        """The commands and variables of the launch itself: not those that somebody suggested after it failed."""
        before: list[Command | Variable] = []
        after: list[Command | Variable] = []
        failed: set[str] = set()
        replied = False
        for fact in self.facts:
            if isinstance(fact, Fault) and fact.weight in ("fatal", "error") and fact.event.form != "complaint":
                failed.add(fact.source.source)
            elif isinstance(fact, Event) and fact.form == "post":
                replied |= fact.source.source in failed
            elif isinstance(fact, Command | Variable):
                if fact.source.source not in failed or fact.source.line is None:
                    before.append(fact)
                elif not replied:
                    after.append(fact)
        return before + ([] if any(isinstance(fact, Command) for fact in before) else after)

    @cached_property
    def commands(self) -> list[Command]:
        return [fact for fact in self.launch if isinstance(fact, Command)]

    def variable(self, name: str) -> Variable | None:
        found = (fact for fact in reversed(self.launch) if isinstance(fact, Variable) and fact.name == name)
        return next(found, None)


class Incident(Setting):
    def __init__(self, outcome: Outcome, root: Root | None = None) -> None:
        root = root or root_fault(outcome.faults)
        named = (seen.fault.framework for seen in outcome.faults if seen.fault.framework and not seen.survived)
        super().__init__(outcome.facts, root.fault.host, root.fault.framework or next(named, None))
        self.fault, self.reported, self.ending, self.doubtful = root
        self.outcome = outcome
        self.faults: list[Seen] = outcome.faults
        at_handle = self.fault.symptom == "library_failed" and self.fault.phase == "handle"
        self.symptom: Symptom = "handle_failed" if at_handle else self.fault.symptom

    @cached_property
    def ledger(self) -> "Ledger | None":
        """What held the memory, if the hook counted it at this failure."""
        if not self.all(Look):  # a log alone cannot spare the time to import it
            return None
        from gpuwhy.diagnosis.ledger import ledger_of

        return ledger_of(self)

    @cached_property
    def last_crash(self) -> "FatalCrash | None":
        """The crash in which the failure ended, even if it is only the abort after an error."""
        if not self.all(Look):
            return None
        from gpuwhy.diagnosis.fatal_crash import fatal_crash

        return fatal_crash(self)

    @property
    def crash(self) -> "FatalCrash | None":
        """The same, if no error says more."""
        return self.last_crash if self.last_crash and self.last_crash.is_the_failure else None

    @cached_property
    def priors(self) -> dict[str, float]:
        if self.crash:
            kind = self.crash.site.kind
            is_sound = kind != "import" and (self.had_worked or (self.build is not None and self.build.cuda == ()))
            return priors("crash", f"{kind}/sound" if is_sound else None, kind)
        if self.symptom == "crash" and re.search(_OF_A_LOADERS_WORKER, self.fault.source.text):
            return priors("crash", "loader")
        if self.symptom == "crash" and self.build and self.build.cuda == ():
            return {}  # a build without CUDA loads none of its libraries
        if self.asked_the_absurd:
            return priors(self.symptom, "absurd")
        return priors(
            self.symptom, "late" if self.had_worked else None, self.framework, self.fault.phase, self.fault.library
        )

    @property
    def asked_the_absurd(self) -> bool:
        return self.fault.allocation is not None and (self.fault.allocation.wanted_bytes or 0) > _ABSURD_BYTES

    def clue(self, *symptoms: Symptom) -> Fault | None:
        """The fatal fault if it has one of these symptoms, or else another that the job did not outlive."""
        if self.symptom in symptoms:
            return self.fault
        found = [seen.fault for seen in self.faults if seen.fault.symptom in symptoms and not seen.survived]
        return min(found, key=lambda fault: (fault.weight == "clue", not fault.allocation), default=None)

    def any_sign(self, symptom: Symptom) -> Fault | None:
        """A fault with this symptom, even if the job went on after it."""
        return next((seen.fault for seen in self.faults if seen.fault.symptom == symptom), None)

    @cached_property
    def had_worked(self) -> bool:
        """The job did real work on this install before it failed."""
        if self.fault.library == "cublas" and self.called(":backward$"):
            return True  # the forward pass's products ran
        before = takewhile(lambda fact: not isinstance(fact, Fault) or fact.source != self.reported.source, self.facts)
        name = self.reported.source.source
        return any(isinstance(fact, Output) and fact.measured and fact.source.source == name for fact in before)

    def is_after_the_fault(self, source: Evidence) -> bool:
        return source.source == self.fault.source.source and (source.line or 0) > (self.fault.source.line or 0)

    def is_borne_out(self, evidence: Sequence[Evidence]) -> bool:
        """Whether any of it is more than the error's own words."""
        return any(each[:2] != self.fault.source[:2] for each in evidence)

    def called(self, pattern: str, innermost: int = 0) -> bool:
        """Whether a frame's file or function matches; among the innermost few only, if that is given."""
        frames = self.fault.frames[-innermost:]
        return any(re.search(pattern, f"{frame.file}:{frame.function}") for frame in frames)

    @cached_property
    def calls(self) -> list[str]:
        """Each frame as `file:function`, with forward slashes, outermost first. An error may be raised again."""
        outer = self.reported.frames if self.reported.frames != self.fault.frames and self.fault.frames else ()
        is_wrapped = bool(outer) and self.reported.symptom == self.fault.symptom
        frames = (*outer, *self.fault.frames) if is_wrapped else self.fault.frames or self.reported.frames
        if not frames:
            here = (each for each in self.all(LooseFrames) if each.source.source == self.fault.source.source)
            frames = next((each.frames for each in here if self.is_after_the_fault(each.source)), ())
        return [f"{frame.file}:{frame.function}".replace("\\", "/") for frame in frames[-_MOST_CALLS:]]

    @cached_property
    def errors(self) -> str:
        """The words of the root fault, and of the others that the job did not outlive."""
        lasting = (seen.fault for seen in self.faults[-_MOST_CALLS:] if not seen.survived)
        if self.symptom == "ordinary_error" and self.fault.frames:  # nothing but its own chain bears on it
            lasting = (fault for fault in lasting if fault.frames and (fault.event.chained or self.fault.event.chained))
        faults = (self.fault, self.reported, *islice(lasting, 40))
        texts = (text for fault in faults for text in (fault.event.message[:4000], fault.source.text))
        return "\n".join(dict.fromkeys(texts))

    @cached_property
    def user_frame(self) -> Frame | None:
        return user_frame(self.fault.frames)

    @cached_property
    def gpu(self) -> int | None:
        """The failing GPU as the job counts: the one named, or the only one that it could see."""
        if self.fault.gpu is not None:
            return self.fault.gpu
        seen = self.task.gpus if self.task else {device.index for device in self.devices if device.total_bytes}
        return 0 if seen and len(seen) == 1 else None

    @cached_property
    def card_index(self) -> int | None:
        """The failing GPU as nvidia-smi counts. A job that names none uses its first, or one for each rank."""
        cards = len({device.index for device in self.devices if device.total_bytes}) or 1
        rank = self.fault.local_rank if self.fault.rank is None else self.fault.rank
        position = (rank or 0) % cards if self.gpu is None else self.gpu
        if self.task and (self.task.gpus is not None or cards > 1):
            return self.task.gpus[position] if self.task.gpus and position < len(self.task.gpus) else None
        visible = self.variable("CUDA_VISIBLE_DEVICES")
        listed = visible.value.split(",") if visible else []
        if position < len(listed) and re.fullmatch(r" ?\d{1,3}", listed[position]):
            shown = {device.index for device in self.devices if device.total_bytes}
            return int(listed[position]) if len(shown) != 1 else shown.pop()
        return position

    @cached_property
    def known_card_index(self) -> int | None:
        """The same, only where the inputs show how the job's numbers map to nvidia-smi's."""
        visible = self.variable("CUDA_VISIBLE_DEVICES")
        is_listed = visible is not None and bool(re.fullmatch(r"\d{1,3}(?:,\d{1,3})*", visible.value))
        is_mapped = bool(self.task.gpus) if self.task else is_listed and not self.platform.scheduler
        is_alone = len({device.index for device in self.devices if device.used_bytes is not None}) == 1
        return self.card_index if self.gpu is not None and (is_mapped or is_alone) else None

    @cached_property
    def card(self) -> Device | None:
        """The failing GPU, by the most telling look at it."""
        order = {"failure": 0, "before": 1, "pasted": 2, "now": 3}
        looks = [device for device in self.devices if device.total_bytes and device.index in (self.card_index, None)]
        return min(looks, key=lambda device: order[device.moment], default=None)


def incident_at(outcome: Outcome, seen: Assessment | ReportWarning) -> Incident:
    """For what no error tells of: a cause that `check` finds, or a warning that has cures."""
    source = seen.evidence[0] if seen.evidence else Evidence("gpuwhy", None, seen.summary)
    fault = observed("child_failed", source, "aside", "gpuwhy")
    return Incident(outcome._replace(faults=[]), Root(fault, fault, fault.event))


def incident_of(facts: Sequence[Fact]) -> Incident | None:
    """None if the facts show no failure."""
    outcome = outcomes(facts)[0]
    return Incident(outcome) if outcome.state == "failed" else None
