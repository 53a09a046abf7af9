"""numeric.nan from a log: the ways in which loops print a loss, and the NaN that does no harm."""

import json

import pytest

import gpuwhy
from gpuwhy.report import html, markdown, text

FORMATS = {
    "plain": "step {step} loss {loss}",
    "nanogpt": "iter {step}: loss {loss}, time 102.31ms, mfu 31.20%",
    "tqdm": "Training:  40%|####      | {step}/900 [00:08<00:12,  4.9it/s, loss={loss}, lr=0.001]",
    "keras": "{step}/900 [=====>........] - ETA: 3s - loss: {loss} - accuracy: 0.1012",
    "tensor": "Iteration {step}, Loss: tensor({loss}, device='cuda:0', grad_fn=<MeanBackward0>)",
    "json": '{{"global_step": {step}, "train/loss": {loss}, "val/loss": 2.5}}',
    "docker": '{{"log":"{{\\"step\\": {step}, \\"loss\\": {loss}}}\\n","stream":"stdout"}}',
    "megatron": " iteration {step:8}/  900 | lm loss: {loss} | loss scale: 1.0 | number of skipped iterations:   0 |",
    "fairseq": "train_inner | epoch 001:    5 / 900 loss={loss}, ppl=8.1, num_updates={step}, loss_scale=4",
    "timm": "Train: 3 [{step:4}/900 (  8%)]  Loss: {loss} (nan)  Time: 0.512s,  250.10/s  LR: 1.0e-03",
    "mmengine": "Epoch(train)  [2][{step:3}/900]  lr: 2.0e-02  loss: {loss}  loss_cls: {loss}  loss_bbox: 0.0000",
    "dated": "03/02 14:15:00 - mmengine - INFO - Epoch(train)  [2][{step:3}/900]  lr: 2.0e-02  loss: {loss}",
    "after_its_epoch": "[0/25][{step}/900]\tLoss_D: {loss}\tLoss_G: {loss}",
    "step_in_its_name": "Loss at step {step}: {loss}",
    "beside_a_term_that_is_off": "step {step} aux_loss: 0.0000 ce_loss: {loss}",
    "gan": "[{step}/900] Loss_D: {loss} Loss_G: {loss} D(x): 0.5",
    "darknet": " {step}: {loss}, {loss} avg loss, 0.001000 rate, 2.1 seconds, 640 images",
    "yolo": "      7/100      3.21G  {loss}  {loss}  {loss}    12    640:  40%|####  | {step}/900 [00:08<00:12]",
    "coloured": "\x1b[32mstep {step}\x1b[0m | \x1b[1mloss:\x1b[0m {loss}",
    "ranked": "[rank0]: 2026-03-02 14:15:00 INFO Step: {step} Training Loss: {loss}",
}


def log(form, values, end="\n", every=10):
    return "".join(form.format(step=every * index, loss=value) + end for index, value in enumerate(values, 1))


def warning_in(written):
    found = [each for each in gpuwhy.explain(text=written).warnings if each.id == "numeric.nan"]
    assert len(found) < 2
    return found[0] if found else None


@pytest.mark.parametrize("form", FORMATS.values(), ids=FORMATS)
def test_each_format_gives_the_step_and_only_if_the_loss_stays_so(form):
    warning = warning_in(log(form, ["2.5", "2.25", *["nan"] * 4]))
    may_count_samples = form in map(FORMATS.get, ("timm", "mmengine", "dated", "after_its_epoch", "gan"))
    step, since = (None, "30/900") if may_count_samples else (30, "step 30")
    assert (warning.where.step, [each.line for each in warning.evidence]) == (step, [3, 6])
    assert f"NaN since {since}" in warning.summary and "2.25 before" in warning.summary
    assert warning_in(log(form, ["2.5", *["nan"] * 4, "2.25"])) is None


@pytest.mark.parametrize("end", ["\r", "\r\n", "\x08" * 30])
def test_a_bar_that_is_redrawn(end):
    assert warning_in(log(FORMATS["tqdm"], ["2.5", *["nan"] * 4], end)).where.step == 20


@pytest.mark.parametrize(
    ("value", "word"), [("NaN", "NaN"), ("-nan", "NaN"), ("nanxxx", "NaN"), ("inf", "infinite"), ("-Infinity", "inf")]
)
def test_spellings(value, word):
    assert f"been {word}" in warning_in(log(FORMATS["plain"], [1.5, *[value] * 3])).summary


@pytest.mark.parametrize("reading", ["loss=inf, v_num=3", "v_num=3, train_loss=nan.0"])
def test_only_lightnings_own_placeholder_is_passed_over(reading):
    assert warning_in(log(f"Epoch 0: 5%| | {{step}}/900 [00:01<00:09, {reading}]", range(4))).where.step == 10


def test_trainer_logs_zero_for_a_loss_that_is_not_finite():
    lines = [
        f"{{'loss': {0.0 if n > 2 else 1.5}, 'grad_norm': {'nan' if n > 2 else 3}, 'epoch': 0.{n}}}" for n in range(7)
    ]
    assert "gradient norm has been NaN since epoch 0.3" in warning_in("\n".join(lines)).summary


@pytest.mark.parametrize(
    ("printed", "shown"), [("'8e-05'", "8e-05"), ("8.333333333333333e-05", "8.3333333333e-05"), ("0.0125", "0.0125")]
)
def test_a_small_part_of_an_epoch_keeps_its_exponent(printed, shown):
    lines = [f"{{'loss': '0', 'grad_norm': 'nan', 'epoch': {epoch}}}" for epoch in (printed, 0.1, 0.2, 0.3)]
    assert f"since epoch {shown}," in warning_in("\n".join(lines)).summary


def test_trainers_mean_at_the_end_is_no_recovery():
    lines = [f"{{'loss': '0', 'grad_norm': 'nan', 'epoch': '0.{n}'}}" for n in range(1, 5)]
    ending = ["{'train_runtime': '0.1', 'train_loss': '0.087', 'epoch': '1'}", "  train_loss = 0.087"]
    assert "since epoch 0.1" in warning_in("\n".join(lines + ending)).summary


def test_an_infinity_that_turns_to_nan():
    assert "been non-finite since step 20" in warning_in(log(FORMATS["plain"], [1.5, "inf", "nan", "nan"])).summary


def test_training_that_goes_on_after_an_evaluation():
    assert warning_in("Validating...\n[1/2] Loss 0.5\n" + log(FORMATS["plain"], ["nan"] * 3)).where.step == 10


def test_a_norm_that_no_loss_scale_brings_back():
    lines = [f"step {n} loss 2.30 grad_norm {'inf' if n >= 20 else 1.0}\n" for n in range(100)]
    assert "gradient norm has been infinite since step 20" in warning_in("".join(lines)).summary
    assert warning_in("".join(lines[:45])) is None


def test_epochs_on_lines_of_their_own():
    lines = [f"Epoch {n}/9\n50/50 - 3s - loss: {'nan' if n > 3 else 1.5} - val_loss: nan\n" for n in range(1, 8)]
    assert "since 50/50 of epoch 4" in warning_in("".join(lines)).summary


def test_a_table_with_a_row_for_each_name():
    assert "became NaN" in warning_in(log("| loss | {loss} |\n| n_episodes | {step} |", [2.5, *["nan"] * 5])).summary


@pytest.mark.parametrize(("last", "failed"), [("Test Error: \n Accuracy: 71.0%", False), ("Test Error: no data", True)])
def test_the_heading_of_a_metric_is_no_error(last, failed):
    assert gpuwhy.explain(text=log(FORMATS["plain"], [2.5] * 20) + last).failed == failed


SILENT = {
    "a sweep's last trials": log("Trial {step} finished with loss: {loss}", [2.5, *["nan"] * 6]),
    "a network's loss": log("step {step} packet loss {loss}%", [2.5, *["nan"] * 6]),
    "one term beside a live one": log("step {step} aux_loss: {loss} ce_loss: 1.2", [2.5, *["nan"] * 6]),
    "two steps": log(FORMATS["plain"], [2.5, "nan", "nan"]),
    "a few steps running": log(FORMATS["plain"], [2.5, *["nan"] * 6], every=1),
    "one step redrawn": "loss=2.5 1/9\n" + "loss=nan 2/9 [00:01]\r" * 30,
    "validation": log("step {step} loss 0.5 val_loss {loss}", ["nan"] * 9),
    "a validation loop": "Train: [9/9] loss 0.5\n" + log("Val: [{step}/900] loss {loss}", ["nan"] * 9),
    "the best so far": log("epoch {step} best loss: {loss}", ["inf"] * 9),
    "the scale": log("step {step} loss_scale: {loss}", ["inf"] * 9),
    "one term": log("step {step} loss 0.5 aux_loss {loss}", ["nan"] * 9),
    "one term of several": log("step {step} cls_loss 0.5 mask_loss {loss}", ["nan"] * 9),
    "a term on its own line": log("step {step} loss 0.5\nstep {step} aux loss {loss}", ["nan"] * 9),
    "a running mean": log("[{step}/900] loss: 0.5 ({loss})", ["nan"] * 9),
    "Lightning 1": log("Epoch 0: 5%| | {step}/900 [00:01<00:09, loss={loss}, v_num=3]", ["nan"] * 9),
    "a mean norm for each epoch": log('{{"train_loss": 0.5, "train_grad_norm": {loss}, "epoch": {step}}}', ["NaN"] * 9),
    "a mean norm while it learns": "".join(f"step {n}0 loss {3 - n / 10} grad_norm nan\n" for n in range(20)),
    "batches that are skipped": log("WARNING step {step}: loss is {loss}, skipping batch", ["nan"] * 9),
    "under a heading": "[9/9] Loss 0.5\nValidating...\n" + log("  [{step}/900] Loss {loss}", ["nan"] * 9),
    "a table of classes": "loss 0.5\n=== Test set ===\n" + log("class {step}: n=0 loss={loss}", ["nan"] * 9),
    "before an agent learns": log("episode 3 steps {step} reward 4.2 loss {loss}", ["nan"] * 9),
    "a search for the rate": log("lr_find step {step} loss {loss}", [2.5, *["nan"] * 9]),
    "finite again under a heading": log(FORMATS["plain"], ["nan"] * 9) + "Validating...\n[1/9] Loss 0.5\n",
    "in a heading of gpuwhy's": log("error[code.numeric]: step {step} loss {loss}", ["nan"] * 9),
    "words": log("step {step} loss {loss}", ["information", "nanogpt", "inference"] * 3),
    "an earlier launch": log(FORMATS["plain"], ["nan"] * 9) + log(FORMATS["plain"], [2.5]),
}


@pytest.mark.parametrize("written", SILENT.values(), ids=SILENT)
def test_a_nan_that_spoils_nothing(written):
    assert warning_in(written) is None


@pytest.mark.parametrize("onset", [7, 30_011, 79_900])
def test_the_first_line_is_found_in_a_long_log(tmp_path, onset):
    lines = (f"step {n} loss {'nan' if n >= onset or n % 9000 == 1 else 1.5} val_acc nan\n" for n in range(1, 80_000))
    (tmp_path / "log").write_text("".join(lines) + "saving part of the model\n" * 30_000)
    [warning] = gpuwhy.explain(tmp_path / "log").warnings
    assert (warning.where.step, [each.line for each in warning.evidence]) == (onset, [onset, 79_999])


def test_many_ranks_give_the_first(tmp_path):
    for rank in range(4):
        good = 2 if rank == 2 else 3
        lines = log(f"[rank{rank}]: step {{step}} loss {{loss}}", [1.5] * good + ["nan"] * 4)
        (tmp_path / f"rank{rank}.log").write_text(lines)
    [warning] = gpuwhy.explain(tmp_path).warnings
    assert (warning.where.rank, warning.where.step) == (2, 30)


def test_a_failure_of_the_nan_is_not_told_twice():
    spoilt = log(FORMATS["plain"], [2.5, *["nan"] * 4])
    assert warning_in(spoilt + "RuntimeError: probability tensor contains either `inf`, `nan` or element < 0") is None
    assert warning_in(spoilt + "Traceback (most recent call last):\n  File \"a.py\", line 1\nKeyError: 'x'")


def test_the_fixes_edit_the_command_and_every_format_shows_them():
    command = "$ accelerate launch train.py --lr 3e-4 --mixed_precision fp16\n"
    report = gpuwhy.explain(text=command + log(FORMATS["plain"], [2.5, *["nan"] * 4]))
    assert not report.failed and not report.findings
    for page in (text.render(report), markdown.render(report), html.render(report), json.dumps(report.to_dict())):
        assert "train.py --lr 3e-4 --mixed_precision bf16" in page and "train.py --lr 3e-05 --mixed" in page
