"""What to try against a shortage, of the settings that the job has: the likeliest and the most harmless first."""

import re
from collections.abc import Iterator
from math import ceil, gcd
from typing import NamedTuple

from gpuwhy.knowledge.setting_roles import Role
from gpuwhy.knowledge.settings import GPU_COUNTS
from gpuwhy.prove.fitting.alteration import line_of
from gpuwhy.prove.fitting.code_knobs import code_knobs
from gpuwhy.prove.fitting.command_knobs import command_knobs
from gpuwhy.prove.fitting.job_files import job_files
from gpuwhy.prove.fitting.knobs import Flag, Knob, Values, Variable
from gpuwhy.prove.fitting.leaner import Switch, leaner_values
from gpuwhy.prove.fitting.search import Search
from gpuwhy.prove.fitting.shortage import Shortage
from gpuwhy.prove.fitting.text_knobs import text_knobs
from gpuwhy.prove.job import Job
from gpuwhy.prove.switches import with_expandable_segments

# As in `batch_size // accum_steps`: the batch is the effective one, and only more accumulation saves memory.
_DIVIDES_ITS_BATCH = r"(?i)(?:batch\w*|bs|bsz)['\"\]]* *//? *[\w.\['\"]*accum|\.(?:chunk|tensor_split)\([\w.]*accum"
_SHRINK_THE_MODEL: tuple[Role, ...] = ("foreach", "optimizer", "dtype", "adapter", "precision", "quantise", "offload")
_SHRINK_THE_STEP: tuple[Role, ...] = ("attention", "checkpointing", "precision", "dtype")
_MOST_BATCHES = 3


class Resize(NamedTuple):
    knobs: tuple[Knob, ...]  # they all hold the size
    search: Search
    accumulation: Knob | None = None
    is_divided: bool = False  # the program divides its batch by the accumulation, so only that is changed

    def values(self, size: int) -> Values:
        sizes = {} if self.is_divided else dict.fromkeys(self.knobs, str(size))
        steps = ceil((self.search.whole or size) / size)
        return sizes | ({self.accumulation: str(steps)} if self.accumulation else {})

    def stretch(self, size: int) -> tuple[float, float]:
        """How many times more steps, and batches, the same samples then take."""
        batches = self.search.original / size if self.search.power == 1 else 1
        return 1 if self.accumulation or self.knobs[0].side == "evaluation" else batches, batches

    def without_accumulation(self) -> "Resize | None":
        is_possible = self.accumulation and not self.is_divided
        return Resize(self.knobs, self.search._replace(whole=None)) if is_possible else None


Remedy = Resize | Switch


class Remedies:
    def __init__(self, job: Job, first: Shortage) -> None:
        self._job, self._line, offered = job, line_of(job), first.ledger.census.settings
        seen = [call.rpartition(":")[0] for call in first.incident.calls] + [each.file or "" for each in offered]
        files = job_files(job.cwd, job.words, dict.fromkeys(seen))
        passes_words_on = any(file.path.endswith("sh") and "$@" in file.text for file in files)
        knobs = list(command_knobs(self._line, offered, passes_words_on))
        for file in files:
            knobs += [*code_knobs(file, first.batch), *text_knobs(file)]
        self._knobs = [self._as_set(knob) for knob in dict.fromkeys(knobs)]
        self._code = "\n".join(file.text for file in files if file.tree)

    def _as_set(self, knob: Knob) -> Knob:
        is_set = isinstance(knob.means, Variable) and knob.name in self._job.variables
        return knob._replace(value=self._job.variables[knob.name]) if is_set else knob

    def against(self, shortage: Shortage, kept: Values) -> Iterator[Remedy]:
        """`kept` are the changes with which this shortage came about."""
        if shortage.gathers_predictions:
            yield from (Switch(knob, "1") for knob in self._ranked(shortage, "eval_accumulation")[:1])
        if shortage.gathers_predictions or shortage.is_leak:
            return  # a smaller batch would only put the failure off
        if shortage.ledger.kind == "fragmentation":
            yield from self._allocator(shortage)
        if not shortage.is_before_any_batch:
            yield from self._batches(shortage, kept)
        if shortage.is_before_any_batch or shortage.ledger.kind in ("weights", "optimizer"):
            yield from self._switches(shortage, _SHRINK_THE_MODEL)
        if not shortage.is_before_any_batch:
            yield from self._switches(shortage, _SHRINK_THE_STEP)
            yield from self._lengths(shortage)
        if shortage.ledger.stranded_bytes or shortage.ledger.census.framework == "jax":
            yield from self._allocator(shortage)

    def _ranked(self, shortage: Shortage, *roles: Role) -> list[Knob]:
        census = shortage.ledger.census
        held = {(each.name.rpartition(".")[2].lower(), each.value) for each in census.settings}

        def merit(knob: Knob) -> float:
            is_sized = knob.role in ("batch", "dimension", "length")
            seen = census.input_shape[:2] if knob.role == "batch" else census.input_shape
            is_seen = knob.number in seen or (knob.role == "batch" and knob.number in shortage.loader_batches)
            return (
                4 * (is_sized and is_seen)
                + 2 * (knob.role == "batch" and (knob.number,) == census.input_shape[:1])
                + (0 if knob.side is None else 1.5 if knob.side == shortage.side else -5)
                + (2 if isinstance(knob.means, Flag) and knob.means.is_given else 0 if knob.is_edit else 1)
                + 0.5 * (not knob.is_edit or (knob.name.lower(), knob.value) in held)
                + 1 * bool(re.search(r"(?i)micro|device|per_gpu", knob.name))
                - 3 * bool(re.search(r"(?i)global|total|effective", knob.name))
                - knob.doubt
            )

        return sorted((knob for knob in self._knobs if knob.role in roles), key=lambda knob: -merit(knob))

    def _batches(self, shortage: Shortage, kept: Values) -> Iterator[Resize]:
        ranked = [
            knob
            for knob in self._ranked(shortage, "batch", "dimension")
            if knob.role == "batch" or (knob.name.lower() in ("b", "-b") and shortage.batch in (None, knob.number))
        ]
        seen = (shortage.batch, *shortage.loader_batches)
        ranked = [knob for knob in ranked if knob.side in (None, shortage.side) or _number(knob, kept) in seen]
        if ranked and _number(ranked[0], kept) == 1:
            return
        for knob in [each for each in ranked if each.number > 1][:_MOST_BATCHES]:
            size = _number(knob, kept)
            gpus = {option.value for option in self._line.find(*GPU_COUNTS)}
            is_shared_out = shortage.batch and size % shortage.batch == 0 and str(size // shortage.batch) in gpus
            search = _search(shortage, size)._replace(unit=size // (shortage.batch or 1) if is_shared_out else 1)
            twins = tuple(each for each in ranked if each is knob or _are_twins(each, knob))
            accumulation = self._accumulation(shortage, knob)
            if accumulation is None:
                yield Resize(twins, search)
                continue
            steps = _number(accumulation, kept) or 1
            if re.search(_DIVIDES_ITS_BATCH, self._code) and "micro" not in knob.name.lower():
                yield Resize(twins, search._replace(original=size // steps, whole=size), accumulation, True)
            else:
                yield Resize(twins, search._replace(whole=size * steps), accumulation)

    def _accumulation(self, shortage: Shortage, batch: Knob) -> Knob | None:
        if batch.side == "evaluation" or (shortage.side == "evaluation" and not shortage.takes_steps):
            return None
        # A command that works is worth more than an edit that keeps the effective batch.
        found = self._ranked(shortage, "accumulation")
        usable = (knob for knob in found if not knob.is_edit or (batch.is_edit and knob.number and not knob.doubt))
        return next(usable, None)

    def _lengths(self, shortage: Shortage) -> Iterator[Resize]:
        shape = shortage.ledger.census.input_shape[1:]
        for knob in self._ranked(shortage, "length", "dimension"):
            if knob.value is None and len(shape) == 1 and "len" in knob.name:  # no limit, unless one is given
                knob = knob._replace(value=str(shape[0]))
            if knob.number > 1 and (knob.role == "length" or knob.number in shape):
                # Models halve an image, or cut it into patches, several times.
                unit = gcd(knob.number, 64, 1 << max(knob.number.bit_length() - 3, 0))
                search = _search(shortage, knob.number)._replace(power=max(2, shape.count(knob.number)), unit=unit)
                yield Resize((knob,), search)

    def _switches(self, shortage: Shortage, roles: tuple[Role, ...]) -> list[Switch]:
        """One for each role, and those that need no edit first."""
        found = [
            switch
            for role in roles
            if _can_help(role, shortage)
            for switch in leaner_values(self._ranked(shortage, role), shortage, self._code)[:1]
        ]
        return sorted(found, key=lambda switch: switch.knob.is_edit)

    def _allocator(self, shortage: Shortage) -> Iterator[Switch]:
        variables = with_expandable_segments(self._job.variables)
        if shortage.ledger.census.framework == "jax":
            is_capped = any(name.endswith("CLIENT_MEM_FRACTION") for name in self._job.variables)
            variables = {} if is_capped else {"XLA_PYTHON_CLIENT_MEM_FRACTION": "0.95"}
        for name, value in variables.items():
            yield Switch(Knob(name, "allocator", None, Variable(name)), value)


def _number(knob: Knob, kept: Values) -> int:
    return int(kept.get(knob, knob.number))


def _can_help(role: Role, shortage: Shortage) -> bool:
    ledger = shortage.ledger
    if role == "foreach":
        return shortage.phase == "optimizer" and not shortage.is_too_large_to_train
    if role in ("precision", "dtype"):
        is_halved = any("16" in model.dtype for model in ledger.census.models)
        return not (is_halved or (role == "precision" and ledger.census.autocast))
    if role in ("checkpointing", "optimizer", "adapter"):
        return shortage.side == "training" and ledger.kind != "weights"
    return True


def _are_twins(one: Knob, other: Knob) -> bool:
    """The inputs and the labels of a batch that the code does not name."""
    return one.name == other.name == "the batch"


def _search(shortage: Shortage, size: int) -> Search:
    ledger = shortage.ledger
    need, is_late = ledger.need, (ledger.census.step or 0) > 1 and shortage.side == "training"
    floor = need.lasting + need.step if shortage.takes_steps else 0
    # Gradients are often freed between steps.
    return Search(size, ledger.room_bytes, need.weights + need.optimizer, floor, ledger.wanted_bytes, is_late=is_late)
