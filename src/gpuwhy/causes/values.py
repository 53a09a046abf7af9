"""Bad values in the job's tensors: an index that is out of range, and a NaN or an overflow."""

from gpuwhy.cures import advice
from gpuwhy.diagnosis.cause import Answer, Cause, answer
from gpuwhy.diagnosis.incident import Incident
from gpuwhy.diagnosis.seen_values import BadIndex, BadNumber, ran_on, seen_index, seen_number
from gpuwhy.model.facts import Support
from gpuwhy.model.findings import Evidence, Step, Where

_LOOKS_UP = r":\w*(?:embedding|index_select|gather|scatter|nll_loss|cross_entropy|one_hot|lookup)\w*$"
_CHECKS_NUMBERS = r":(?:_?sample|multinomial|binary_cross_entropy)$"


def synchronously(incident: Incident) -> Step:
    return Step(
        "rerun with synchronous launches: the traceback then ends at the operation that really failed, and any "
        "assertion is printed above it",
        advice.rerun(incident, CUDA_LAUNCH_BLOCKING="1"),
    )


def _measured(support: Support, summary: str, path: str, bad: BadIndex | BadNumber) -> Answer:
    place = f", at {bad.file}:{bad.line}" if bad.file else ""
    where = Where(rank=bad.rank, file=bad.file, line=bad.line, module=bad.module, step=bad.step)
    return Answer(support, summary, (Evidence(path, None, f"seen in process {bad.pid}{place}"),), where=where)


def _index(incident: Incident) -> Answer | None:
    if seen := seen_index(incident):
        from gpuwhy.causes.value_words import index_summary

        return _measured("shown", index_summary(seen.bad), seen.path, seen.bad)
    if (number := seen_number(incident)) and number.is_sure:
        return Answer("contradicted", "the checks inside the job traced its error to another value")
    if incident.symptom == "device_assert":
        if incident.called(_CHECKS_NUMBERS, innermost=1):
            return Answer("unknown")
        return Answer("supported", "a kernel's assertion fired, and nearly all of those check an index")
    if incident.symptom in ("illegal_address", "library_failed", "handle_failed", "launch_failed"):
        if warned := incident.any_sign("index_error"):
            return answer("supported", "the job was warned of an index past the end, and a kernel then failed", warned)
        if incident.symptom == "illegal_address" and incident.called(_LOOKS_UP, innermost=2):
            return Answer("supported", "the GPU stopped at a bad address in an operation that looks up an index")
    return None


def _test_the_index(incident: Incident) -> Step:
    if incident.symptom == "index_error":  # checked on the CPU, so the traceback is exact
        return Step("print the smallest and largest index just before the failing line")
    return synchronously(incident)


def _numeric(incident: Incident) -> Answer | None:
    if seen := seen_number(incident):
        from gpuwhy.causes.value_words import number_summary

        bad = seen.bad
        if ran_on(incident):  # it never noticed; and a value that is made afresh at each step was last seen, not first
            bad = bad._replace(arrival=None, step=bad.step if bad.weight else None)
        return _measured("shown" if seen.is_sure else "supported", number_summary(bad), seen.path, bad)
    if ran_on(incident):
        return Answer("supported", f"{incident.fault.says}; the operation that made the value was not seen")
    if incident.symptom == "device_assert" and incident.called(_CHECKS_NUMBERS, innermost=1):
        return Answer("supported", "a kernel's assertion fired in an operation that checks its probabilities")
    return None


def _test_the_number(incident: Incident) -> Step:
    if ran_on(incident):
        return Step(
            "at the first bad step, test the batch, the model's output and each term of the loss with isfinite()"
        )
    return synchronously(incident)


CAUSES = (
    Cause(
        "code.index",
        "a label, token id or index is out of range",
        "A kernel checked an index and stopped. On a GPU that error is sticky: every later GPU call fails too, often "
        "under cuBLAS's or cuDNN's name.",
        _test_the_index,
        shown_by=("index_assert",),
        supported_by=("index_error",),
        check=_index,
    ),
    Cause(
        "code.numeric",
        "a NaN or an overflow reached the loss, or a kernel that checks for it",
        "A NaN or an infinity spreads to all that is computed from it, so it shows long after it was made. Sampling "
        "and probability losses refuse it, as they do a value that is not between 0 and 1.",
        _test_the_number,
        shown_by=("numeric_assert", "not_finite"),
        check=_numeric,
    ),
)
