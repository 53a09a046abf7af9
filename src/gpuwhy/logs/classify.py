"""Gives each event its symptom: by the catalogue's rows, or else by its status or its words."""

from collections.abc import Callable, Iterator
from functools import cache, partial

from gpuwhy.knowledge.catalogue import Row, catalogue
from gpuwhy.knowledge.xids import APPLICATION_XIDS, HARDWARE_XIDS
from gpuwhy.logs.events import Events, Found, Span, plain_line
from gpuwhy.logs.failed_requests import with_requests
from gpuwhy.logs.fault_details import Reading, fault_from_row, fault_of
from gpuwhy.logs.grammar.lines import is_quoted
from gpuwhy.logs.passage import Passage
from gpuwhy.logs.signature import Hit, compiled, match_around
from gpuwhy.logs.unknown_text import guess, names_a_gpu
from gpuwhy.model.event_types import SCHEDULERS, Event
from gpuwhy.model.facts import Fact, Fault, Specificity
from gpuwhy.model.findings import ReportWarning, Step, Where
from gpuwhy.model.symptoms import Symptom, symptom_of_exit, traits

_NO_TROUBLE = ("launch", "post", "shutdown")
_SAYS_NO_WHY = ("child_failed", "peer_lost", "unknown_gpu_error", "unclear_error", "ordinary_error")
_OF_A_STATUS = ("symptom", "specificity", "says", "cure")
_DISTINCTIVE = 24  # a literal this long is no chance phrase, on whatever line it stands


def classified(passage: Passage, found: Found, events: Events) -> Iterator[tuple[int, Fact]]:
    """The events as facts, each with its offset. One that reports trouble is a Fault for each symptom that it has."""
    read: dict[Span, list[Reading]] = {span: [] for span in events.spans}
    wrapped: dict[int, Span] = {}  # pieces into which a message runs on
    for reading in readings(passage, found):
        piece, row = passage.piece_at(reading.hit.start), reading.row
        if piece in events.code or is_quoted(passage, reading.hit.start, reading.hit.end):
            continue
        span = wrapped.get(piece) or events.span_at(reading.hit.start)
        if span and (last := passage.piece_at(reading.hit.start + reading.length - 1)) > piece:
            wrapped[last] = span
            if (rest := events.span_at(passage.starts[last])) and rest is not span and rest.event.form == "complaint":
                read.pop(rest, None)
        if span is None and (_stands_alone(reading) or (events.may_report(piece) and _is_on_its_line(reading))):
            read.setdefault(plain_line(passage, reading.hit.start), []).append(reading)
        elif span and _applies(row, span.event):
            read.setdefault(span, []).append(reading)
    of_a_gpu_job = cache(partial(names_a_gpu, passage.flat))
    faults = {span: list(_faults(span, own, of_a_gpu_job)) for span, own in read.items()}
    yield from with_requests(passage, faults)
    explained = {span.chain for span, own in faults.items() if _says_why(own)}
    known = {span.chain for span, own in faults.items() if _says_why([each for each in own if each.words])}
    telling = [span for span, own in faults.items() if own and not traits(own[0].symptom).echo]
    last_of_chain = {span.chain: span for span in telling}
    for span, own in faults.items():
        yield from ((each.hit.start, _warning(each)) for each in read[span] if each.row.warning)
        if span.event.form in _NO_TROUBLE or span.event.status == 0 or (span.event.frames and not own):
            yield span.start, span.event
        # Of a chain of exceptions, those that say why; failing that, the last.
        is_last = span.chain not in explained and last_of_chain.get(span.chain, span).start <= span.start
        says_why = _says_why(own) and (span.chain not in known or any(fault.words for fault in own))
        if span.chain is None or is_last or says_why or span.event.form == "interrupt":
            yield from ((span.start, fault) for fault in own)


def _says_why(faults: list[Fault]) -> bool:
    return any(fault.symptom not in _SAYS_NO_WHY for fault in faults)


def readings(passage: Passage, found: Found) -> list[Reading]:
    """The rows that match. Of those that start at one place, the longest literal holds, and then the first row."""
    rows, best = catalogue(), {}
    for end, literal in sorted(found, key=lambda each: -len(each[1])):
        start = end - len(literal)
        for row in rows.rows_with(literal):
            place = start, row.symptom == "unknown_gpu_error" and "<code>" in row.then
            if place not in best and (hit := match_around(passage, start, end, row.then, row.before)):
                best[place] = Reading(_by_number(row, hit), hit, len(literal))
    return [best[place] for place in sorted(best)]


def _by_number(row: Row, hit: Hit) -> Row:
    """A status or an Xid that is given only by its number."""
    code = hit.number("code")
    if code is None:
        return row
    if row.library != "xid":
        status = catalogue().status(row.library, code)
        return row._replace(**{name: getattr(status, name) for name in _OF_A_STATUS}) if status else row
    if code in HARDWARE_XIDS:
        return row._replace(symptom="hardware_error", says=f"the driver reported Xid {code}: {HARDWARE_XIDS[code]}")
    return row if code in APPLICATION_XIDS else row._replace(level="clue", symptom="unknown_gpu_error")


def _stands_alone(reading: Reading) -> bool:
    """Whether it counts on a line with no sign of trouble."""
    row = reading.row
    return bool(row.warning) or row.emitter == "any" or (row.emitter == "error" and reading.length >= _DISTINCTIVE)


def _is_on_its_line(reading: Reading) -> bool:
    """A loose match that starts on the line above belongs to that line, whatever it was."""
    row = reading.row
    return row.specificity != "loose" or bool(compiled(rf"(?:{row.before})\Z").search(reading.hit.line_before()))


def _applies(row: Row, event: Event) -> bool:
    if row.emitter == "exception":
        return bool(event.name) or event.form == "uncaught"
    return event.emitter in SCHEDULERS if row.emitter == "scheduler" else event.form not in _NO_TROUBLE


def _warning(reading: Reading) -> ReportWarning:
    row, hit = reading.row, reading.hit
    summary = compiled(r"\{(\w+)\}").sub(lambda name: hit.groups.get(name[1], name[0]), row.says or "")
    where = Where(hit.origin.process.host, hit.origin.process.rank)
    return ReportWarning(row.warning or "", summary, (hit.source,), where, (Step(row.cure),) if row.cure else ())


def _faults(span: Span, own: list[Reading], of_a_gpu_job: Callable[[], bool]) -> Iterator[Fault]:
    event = span.event
    is_firm = event.form in ("uncaught", "exit", "stop", "interrupt")
    warned = [each for each in own if each.row.warning and each.hit.start < span.start + 300]
    if event.form in _NO_TROUBLE or event.status == 0 or (warned and not is_firm):
        return
    known = [each for each in own if each.row.symptom]
    telling = [each for each in known if each.row.symptom != "unknown_gpu_error" and each.row.level != "clue"]
    telling = [
        each for each in telling if each.row.symptom != "child_failed" or each.hit.source.line == event.source.line
    ]
    # A message that programs go on after may quote a status: "failed call to cuInit: CUDA_ERROR_NO_DEVICE".
    level = {"level": "warning"} if any(each.row.level == "warning" for each in known[:2]) else {}
    for each in known:
        if each.row.symptom != "unknown_gpu_error" or (not telling and event.form in ("aside", "warning")):
            yield fault_from_row(span, each, level if each.row.level == "error" else {})
    if telling and event.form != "interrupt" and (event.status is None or event.name or event.form == "stop"):
        return
    if telling and event.status is not None and symptom_of_exit(event.status) == "child_failed":
        return
    unknown = any(each.row.level != "clue" for each in known)
    is_mild = event.form in ("warning", "aside")
    if (is_mild and not (span.is_last and event.emitter in ("logger", "fallback"))) or (
        known and not is_firm and not unknown
    ):
        return
    symptom, specificity = _without_a_row(event, of_a_gpu_job)
    if is_mild and not (symptom == "gpu_oom" or traits(symptom).sticky):  # no other warning is worth a guess
        return
    if known and (symptom in ("unclear_error", "ordinary_error") or event.name.endswith("MemoryError")):
        on_gpu = any(each.row.symptom == "unknown_gpu_error" for each in known)
        symptom, specificity = ("unknown_gpu_error", "guessed") if on_gpu else (symptom, specificity)
    yield fault_of(event, symptom, specificity=specificity, library=next((each.row.library for each in known), None))


def _without_a_row(event: Event, of_a_gpu_job: Callable[[], bool]) -> tuple[Symptom, Specificity]:
    if event.form == "stop":
        return "stalled" if event.emitter == "watch" else "cancelled", "exact"
    if event.status is not None and not (event.name and symptom_of_exit(event.status) == "child_failed"):
        interrupted = event.emitter == "wandb" and event.status == 255  # as wandb logs a KeyboardInterrupt
        return "interrupted" if interrupted else symptom_of_exit(event.status), "exact"
    return guess(event, of_a_gpu_job)
