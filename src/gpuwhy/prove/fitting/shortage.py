"""One run's failure for want of memory, with its ledger."""

from typing import NamedTuple

from gpuwhy.diagnosis.incident import Incident
from gpuwhy.diagnosis.job_phase import phase_of
from gpuwhy.diagnosis.ledger import Ledger
from gpuwhy.knowledge.phases import JobPhase
from gpuwhy.knowledge.setting_roles import Side
from gpuwhy.prove.fitting.search import USABLE
from gpuwhy.prove.trial import Trial

_OWN_DOING = ("memory.exhausted", "memory.budget")
_HOPELESS = 0.97  # of the room: with that much needed before any batch, no batch fits


class Shortage(NamedTuple):
    trial: Trial
    incident: Incident
    ledger: Ledger
    phase: JobPhase

    @property
    def side(self) -> Side:
        if self.phase in ("backward", "optimizer"):
            return "training"
        is_evaluating = self.phase in ("evaluation", "generating", "decoding")
        return "evaluation" if is_evaluating or self.ledger.census.records_gradients is False else "training"

    @property
    def takes_steps(self) -> bool:
        """With one of PyTorch's optimizers, whose steps the hook counts."""
        return bool(self.ledger.census.optimizers) and self.ledger.census.framework == "torch"

    @property
    def batch(self) -> int | None:
        """As the model, or else the job's loaders, had it."""
        loaders = self.loader_batches
        return next(iter(self.ledger.census.input_shape[:1] or loaders * (len(loaders) == 1)), None)

    @property
    def loader_batches(self) -> tuple[int, ...]:
        values = (each.value or "" for each in self.ledger.census.settings if each.source == "loader")
        return tuple({int(value) for value in values if value.isdecimal() and len(value) < 13})

    @property
    def gathers_predictions(self) -> bool:
        """Transformers' Trainer keeps every batch's logits on the GPU until the evaluation ends."""
        kept = self.ledger.culprit
        by_name = bool(kept and "all_preds" in (kept.name or "")) or self.ledger.kind in ("growth", "one_tensor")
        in_the_loop = self.incident.called(r"transformers[/\\]trainer\.py:(?:evaluation|prediction)_loop$")
        return self.incident.called(r":(?:nested_concat|torch_pad_and_concatenate)$") or (in_the_loop and by_name)

    @property
    def is_leak(self) -> bool:
        return self.ledger.kind in ("growth", "kept_graph")

    @property
    def is_before_any_batch(self) -> bool:
        """A step of the optimizer may fail only because the last batch's outputs are still held."""
        ledger = self.ledger
        if self.phase == "optimizer":
            needed = ledger.allocated_bytes + ledger.wanted_bytes - ledger.total("activations", "kept", "other")
            return max(needed, ledger.fixed_bytes + ledger.need.step) > ledger.room_bytes * USABLE
        return self.is_too_large_to_train or self.phase in ("loading", "saving", "resuming")

    @property
    def is_too_large_to_train(self) -> bool:
        return self.ledger.fixed_bytes > self.ledger.room_bytes * _HOPELESS

    def is_like(self, other: "Shortage") -> bool:
        """As when a change has not reached the job, or has no bearing on what failed."""
        mine, its = self.ledger, other.ledger
        is_as_full = abs(mine.allocated_bytes - its.allocated_bytes) <= its.allocated_bytes / 50
        return is_as_full and (mine.wanted_bytes, mine.census.input_shape) == (its.wanted_bytes, its.census.input_shape)


def shortage_of(trial: Trial) -> Shortage | None:
    """None if it failed otherwise, or the hook took no census."""
    ledger = trial.incident and trial.incident.ledger
    return Shortage(trial, trial.incident, ledger, phase_of(trial.incident)) if trial.incident and ledger else None


def own_shortage(trial: Trial) -> Shortage | None:
    """None also if something other than the job filled the card."""
    shortage = shortage_of(trial)
    return shortage if shortage and any(each.cause in _OWN_DOING for each in trial.report.findings[:1]) else None
