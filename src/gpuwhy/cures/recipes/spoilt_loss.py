"""Steps for a loss that has stayed non-finite, when the operation that made it is not known."""

from gpuwhy.cures import advice
from gpuwhy.cures.recipes.sizes import NO_USE
from gpuwhy.cures.situation import Situation
from gpuwhy.diagnosis.seen_values import can_be_checked
from gpuwhy.model.facts import Build, SpoiltLoss
from gpuwhy.model.findings import ReportWarning, Step
from gpuwhy.model.loss_streak import HOOK

_HALF = ("fp16", "float16", "half", "16", "16-mixed", "16-true")


def find_the_nan(situation: Situation) -> Step | None:
    incident = situation.incident
    loaded_torch = any(build.framework == "torch" for build in incident.all(Build))
    if incident.framework == "jax" or (incident.package("jax") and not loaded_torch):
        text = "rerun with JAX's check for NaN, which stops at the operation that makes the first"
        return Step(text, advice.rerun(incident, JAX_DEBUG_NANS="True"))
    if incident.framework == "tensorflow":
        return Step("call tf.debugging.enable_check_numerics() first: it stops at the operation that makes the value")
    text = "rerun it with checks inside, which name the operation that made the value, its module and its line"
    if incident.task:
        command = advice.prove(incident) if can_be_checked(incident) else None
        return (
            Step(f"{'once the job has ended, ' * (incident.task.status is None)}{text}", command) if command else None
        )
    return Step(f"for a PyTorch job, {text}: `gpuwhy prove -- COMMAND`")


def leave_float16(situation: Situation) -> Step | None:
    from gpuwhy.cures.recipes.number_cures import wider_type

    typed = (each for each in situation.words.options() if "precision" in each.flag or "dtype" in each.flag)
    if situation.does("--fp16") or any(each.value in _HALF for each in typed):
        return wider_type(situation)
    if situation.does("--bf16"):
        return NO_USE
    return Step("if the job computes in float16, which ends at 65,504, use bfloat16 or float32")


def soften_the_steps(situation: Situation) -> Step | None:
    """No learning rate spoils a loss before the first update."""
    from gpuwhy.cures.recipes.number_cures import with_the_rate_divided

    if _was_never_finite(situation):
        return Step("it was never finite: check the first batch and the loaded weights with isfinite(), and the labels")
    text = (
        "if the loss rose before it, lower the learning rate tenfold and clip the gradients; if not, check that batch"
    )
    return Step(text, with_the_rate_divided(situation, 10))


def _was_never_finite(situation: Situation) -> bool:
    if first := next(iter(situation.incident.all(SpoiltLoss)), None):
        return first.before is None and first.first.step in (0, 1)
    hooked = (each for each in situation.incident.all(ReportWarning) if each.evidence[:1] and each.where.step == 0)
    return any(each.evidence[0].source == HOOK for each in hooked)


RECIPES = (find_the_nan, leave_float16, soften_the_steps)
