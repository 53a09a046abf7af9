"""Decides what each episode of a live log is: a new fault for the engine to explain, a repeat, or nothing."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from gpuwhy.diagnosis.fates import SAY_NOTHING, Item, is_sticky
from gpuwhy.diagnosis.incident import incident_of
from gpuwhy.diagnosis.outcome import outcomes
from gpuwhy.diagnosis.unserved import DEAD_ENGINE
from gpuwhy.engine.verdict import diagnose
from gpuwhy.model.event_types import Event, Output
from gpuwhy.model.facts import Fact, Fault
from gpuwhy.model.findings import Report, ReportWarning
from gpuwhy.model.symptoms import traits
from gpuwhy.running.episodes import Episode, is_unfinished, kind_of
from gpuwhy.running.folds import Fold, News
from gpuwhy.running.surroundings import Surroundings

MOST_KINDS = 50  # past that, faults are told apart by their symptom alone
_ECHO_LINES = 200
_WENT_ON = 100  # lines and points of work, more than outlive any warning
_MAY_BE_CAUGHT = "nothing has followed this error yet; if the job caught it, it may go on"


class _Failure(NamedTuple):
    """The latest, to which further lines may belong."""

    fault: Fault
    fold: Fold
    line: int  # the last that told of it
    is_whole: bool = True  # False: its exception, or its request's answer, may be yet to come


class FaultDesk:
    """`news` gathers what is to be told."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.surroundings = Surroundings()
        self.folds: list[Fold] = []
        self.news: list[News] = []
        self._by_kind: dict[object, Fold | None] = {}  # None: the engine had nothing to say of it
        self._failure: _Failure | None = None
        self._earlier: dict[str, Episode] = {}  # the first of each symptom that ended nothing: a clue to a later fault

    def sum_up(self, facts: list[Fact]) -> None:
        """What the file held already, as `explain` would have it."""
        report, incident = diagnose(facts), incident_of(facts)
        self.surroundings.add(outcomes(facts)[0].facts)
        if report.failed or any(_is_worth_telling(warning) for warning in report.warnings):
            fold = self._open(report, None)
            for fault in (incident.fault, incident.reported) if incident else ():
                self._by_kind[(True, *kind_of(fault))] = fold
                self._failure = _Failure(fault, fold, fault.source.line or 0)
            self._by_kind |= {warning.id: fold for warning in report.warnings}

    def take(self, episode: Episode, read_around: Callable[[], None], *, is_last: bool) -> Fold | None:
        """Returns the fold in which it was counted. `is_last`: the log has ended with it."""
        fault = episode.fault
        if fault.symptom == "interrupted" or not (is_last or _may_matter(episode)):
            self._keep_as_a_clue(episode)
            return None
        if self._failure and _follows(self._failure, episode):
            return self._as_its_echo(episode, self._failure)
        facts = _as_it_stands(episode, is_last)
        failed = outcomes(facts)[0].state == "failed"
        kind = (failed, *kind_of(fault))
        if kind not in self._by_kind and len(self._by_kind) >= MOST_KINDS:
            kind = kind[:2]
        if kind not in self._by_kind:
            read_around()
            report = self._report(episode, facts, is_last)
            self._by_kind[kind] = self._open(report, episode.when) if report else None
        if fold := self._by_kind[kind]:
            fold.count(episode.when, fault.source)
        if fold and failed:
            self._failure = _Failure(fault, fold, episode.line, _is_whole(episode))
        else:
            self._keep_as_a_clue(episode)
        return fold

    def take_all(self, episodes: Iterable[Episode], read_around: Callable[[], None]) -> Callable[[int], None]:
        """Returns what counts the same episodes once more, at another line, without their being parsed."""
        before = self._failure
        folds = [fold for episode in episodes if (fold := self.take(episode, read_around, is_last=False))]
        failure = None if self._failure is before else self._failure

        def repeat(line: int) -> None:
            for fold in folds:
                fold.times += 1
            self._failure = failure._replace(line=line) if failure else self._failure

        return repeat

    def close(self, last_lines: list[Fact]) -> None:
        """An error that showed nothing while the log might go on does show a failure once it is the log's last word."""
        if self._failure:
            return
        self.surroundings.add(last_lines)
        report = diagnose([*self.surroundings.facts(), *(fact for fact in last_lines if isinstance(fact, Item))])
        if report.failed and report.error:
            when = f"line {report.error.line}"
            self._open(report, when).count(when, report.error)

    def warn(self, warning: ReportWarning) -> None:
        if _is_worth_telling(warning) and warning.id not in self._by_kind:
            line = warning.evidence[0].line if warning.evidence else None
            fold = self._by_kind[warning.id] = self._open(diagnose([warning]), f"line {line}")
            fold.times = 1

    def relaunched(self, line: int) -> None:
        if self._failure and self._failure.line < line:
            self.surroundings.forget(self._failure.line)
            self._failure, self._earlier = None, {}

    def rotated(self) -> None:
        self.surroundings.rename(f"{self._name}, before it was rotated")
        self._failure, self._earlier = None, {}

    def _open(self, report: Report, when: str | None) -> Fold:
        fold = Fold(self._name, report, when)
        self.folds.append(fold)
        self.news.append(News("new" if when else "earlier", fold))
        return fold

    def _keep_as_a_clue(self, episode: Episode) -> None:
        if episode.fault.symptom not in (*SAY_NOTHING, "interrupted"):
            self._earlier.setdefault(episode.fault.symptom, episode)

    def _as_its_echo(self, episode: Episode, failure: _Failure) -> Fold | None:
        """Thousands of threads print one assertion, so only a further request or exception is a further time."""
        is_whole = episode.failed_a_request or (_is_whole(episode) and not traits(episode.fault.symptom).echo)
        self._failure = failure._replace(line=episode.line, is_whole=failure.is_whole or is_whole)
        if not (is_whole and failure.is_whole):
            return None
        failure.fold.count(episode.when, episode.fault.source)
        return failure.fold

    def _report(self, episode: Episode, facts: list[Fact], is_last: bool) -> Report | None:
        fault = episode.fault
        clues = (item for each in self._earlier.values() for item in _as_a_clue(each, episode.line))
        report = diagnose([*self.surroundings.facts(), *clues, *facts])
        if report.failed:
            notes = () if is_last or fault.weight == "fatal" or _is_settled(episode) else (_MAY_BE_CAUGHT,)
            return report._replace(background=report.background._replace(notes=(*report.background.notes, *notes)))
        own = [each for each in report.warnings if fault.source in each.evidence]
        if not own and fault.weight == "error" and fault.specificity == "exact" and fault.symptom not in SAY_NOTHING:
            summary = f'the job reported "{(fault.words or fault.source.text)[:100]}", and went on'
            own = [ReportWarning("harmless.unrelated", summary, (fault.source,))]
        return Report(False, warnings=tuple(own)) if own else None


def _follows(failure: _Failure, episode: Episode) -> bool:
    first, fault = failure.fault, episode.fault
    known, is_the_same = traits(fault.symptom), fault.symptom == first.symptom
    if (is_the_same and is_sticky(first)) or (fault.symptom == DEAD_ENGINE and episode.failed_a_request):
        return True
    if not 0 <= episode.line - failure.line <= _ECHO_LINES:
        return False
    if known.echo:
        is_own_hang = fault.symptom == "collective_timeout" and None in (fault.rank, first.rank)
        return not is_own_hang and not is_the_same
    if is_the_same and not failure.is_whole:
        return _is_whole(episode)
    is_an_assertions_status = fault.symptom == "device_assert" and first.symptom.endswith("_assert")
    return is_sticky(first) and (is_an_assertions_status or (known.vague and fault.symptom not in SAY_NOTHING))


def _is_whole(episode: Episode) -> bool:
    events = (item.event for item in episode.own if isinstance(item, Fault))
    return episode.failed_a_request or any(event.name and event.form != "aside" for event in events)


def _as_a_clue(episode: Episode, line: int) -> list[Fact]:
    lives = line - episode.line > _WENT_ON or episode.fault.weight != "warning"
    return [*(item for item in episode.own if isinstance(item, Fault)), *episode.after, *_going_on(episode) * lives]


def _going_on(episode: Episode) -> list[Output]:
    return [Output(episode.fault.source, "", _WENT_ON, _WENT_ON)]


def _is_worth_telling(warning: ReportWarning) -> bool:
    return not warning.id.startswith("harmless.") or warning.id == "harmless.recovered"


def _may_matter(episode: Episode) -> bool:
    """A live log always breaks off somewhere, so a line that only sounds like trouble shows nothing by being last."""
    fault = episode.fault
    if is_unfinished(fault) or fault.weight == "clue":
        return False
    if fault.weight == "fatal" or episode.failed_a_request:
        return True
    if fault.symptom in SAY_NOTHING or traits(fault.symptom).echo:
        is_nccls = fault.symptom.startswith(("collective_", "nccl_")) and fault.weight == "error"
        return is_nccls or (bool(fault.frames) and fault.event.form == "raised")
    return fault.event.form != "complaint" or fault.specificity != "guessed"


def _is_settled(episode: Episode) -> bool:
    """No later line can undo it: on a busy log, those are other requests' and other processes'."""
    if episode.fault.symptom in SAY_NOTHING and episode.fault.frames:  # a plugin's, which a program prints and skips
        return False
    faults = [item for item in episode.own if isinstance(item, Fault)]
    return episode.failed_a_request or any(fault.weight == "fatal" or is_sticky(fault) for fault in faults)


def _as_it_stands(episode: Episode, is_last: bool) -> list[Fact]:
    """The engine is given the log up to this episode, and what follows it if that can show that it was outlived."""
    own = [item for item in episode.own if not (isinstance(item, Event) and item.unserved)]  # the fold counts
    if _is_settled(episode):
        return [*episode.before, *(item for item in own if not isinstance(item, Output))]
    lives = episode.fault.weight == "warning" and not is_last
    return [*episode.before, *own, *episode.after, *_going_on(episode) * lives]
