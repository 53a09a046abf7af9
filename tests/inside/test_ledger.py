"""What held the memory, with real PyTorch and JAX on the CPU, and a stand-in for CUDA's allocator."""

import textwrap

import pytest
from support.launching import explained, records

pytestmark = pytest.mark.slow
with_libraries = pytest.mark.parametrize("jobs", ["transformers"], indirect=True)
MIB = 1 << 20
MODEL = """
import fake_card, torch
from torch import nn
from torch.utils.checkpoint import checkpoint
fake_card.plug(64)

class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, x):
        return x + self.mlp(self.norm(x))

class Net(nn.Module):
    def __init__(self, width=64, checkpointed=False):
        super().__init__()
        self.blocks, self.head = nn.ModuleList(Block(width) for _ in range(6)), nn.Linear(width, 500)
        self.checkpointed = checkpointed

    def forward(self, x):
        for block in self.blocks:
            x = checkpoint(block, x, use_reentrant=False) if self.checkpointed else block(x)
        return self.head(x)
"""
TRAIN = """
def train(model, batch, width=64):
    optimizer = torch.optim.Adam(model.parameters())
    for step in range(3):
        model(torch.randn(batch, width)).float().square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
"""


class Verdict:
    def __init__(self, jobs, source, prelude=MODEL + TRAIN, options=()):
        self.report = jobs.write(prelude + textwrap.dedent(source)).report(options=options)
        first = self.report["findings"][0]
        assert first["cause"] == "memory.exhausted"
        self.kind, self.summary, self.where = first["kind"], first["summary"], first["where"]
        self.fixes = [step["text"] for step in first["fix"]]
        self.shares = self.report.get("memory")

    @property
    def largest(self):
        return tuple(self.shares[0][field] for field in ("kind", "name", "line"))

    def total(self, *kinds):
        return sum(share["bytes"] for share in self.shares if share["kind"] in kinds)

    @property
    def is_explained(self):
        return self.total("other") < sum(share["bytes"] for share in self.shares) * 0.05


@pytest.mark.parametrize(
    "launch",
    [
        "train(Net(), 8000)",
        "with torch.autocast('cpu'): train(Net(), 16000)",
        "train(nn.parallel.DistributedDataParallel(Net()), 8000)",
    ],
    ids=["plain", "autocast", "ddp"],
)
def test_activations_are_put_down_to_their_module(jobs, launch):
    group = "torch.distributed.init_process_group('gloo', store=torch.distributed.HashStore(), rank=0, world_size=1)\n"
    jobs.variables["GLOO_SOCKET_IFNAME"] = "lo"
    verdict = Verdict(jobs, group * ("Distributed" in launch) + launch)

    assert (verdict.kind, verdict.largest) == ("activations", ("activations", "blocks.*.mlp", None))
    assert verdict.is_explained and verdict.where["module"].startswith("blocks.")
    assert not any("no_grad():`, which" in fix for fix in verdict.fixes)


def test_a_failure_in_the_backward_pass_of_a_checkpointed_model(jobs):
    verdict = Verdict(jobs, "train(Net(checkpointed=True), 9000)")
    assert verdict.kind == "activations" and verdict.is_explained


def test_a_compiled_model(jobs):
    verdict = Verdict(jobs, "train(torch.compile(Net(), backend='aot_eager'), 8000)")
    assert verdict.kind == "activations" and verdict.is_explained


def test_the_optimizer_s_need_is_worked_out_before_it_has_all_been_allocated(jobs):
    verdict = Verdict(jobs, "train(Net(320), 2, 320)")

    assert verdict.kind == "optimizer" and verdict.total("optimizer") < 30 * MIB
    assert "weights, gradients and Adam need 78 MiB before any batch (19 MiB + 19 MiB + 39 MiB)" in verdict.summary
    assert "Adafactor or plain SGD needs 39 MiB" in verdict.fixes[0]
    assert not any("lower the batch" in fix for fix in verdict.fixes)


def test_weights_that_fail_as_they_are_made(jobs):
    verdict = Verdict(jobs, "model = Net(1024)")
    assert verdict.kind == "weights" and not any("lower the batch" in fix for fix in verdict.fixes)


def test_a_list_that_grows_is_named_with_the_line_that_adds_to_it(jobs):
    source = """
        def main():
            model, history, losses = Net(), [], []
            for step in range(100):
                out = model(torch.randn(500, 64))
                out.mean().backward()
                losses.append(out.mean().item())
                history.append({"step": step, "logits": out})
        main()
    """
    verdict, line = Verdict(jobs, source), jobs.line("history.append")

    assert (verdict.kind, verdict.largest) == ("growth", ("growth", "history", line))
    assert verdict.summary.startswith(f"`history`, at train.py:{line}, holds") and "grew every step" in verdict.summary
    assert verdict.is_explained and len(verdict.fixes) == 1 and "detach().cpu()" in verdict.fixes[0]


def test_what_a_forward_hook_keeps(jobs):
    source = """
        def spy_on(model):
            features = []
            model.blocks[0].mlp[0].register_forward_hook(lambda module, given, out: features.append(out.detach()))
        model = Net()
        spy_on(model)
        with torch.no_grad():
            for batch in [torch.randn(500, 64)] * 200:
                model(batch)
    """
    assert Verdict(jobs, source).largest == ("growth", "features", jobs.line("features.append"))


@pytest.mark.parametrize(
    ("source", "name", "line"),
    [
        ("rows = torch.cat([model(batch) for batch in batches])", "[...]", "rows = "),
        (
            """
            class Spy:
                def __init__(self): self.seen = []
                def __call__(self, module, given, out): self.seen.append(out)
            model.head.register_forward_hook(Spy())
            sizes = [len(model(batch)) for batch in batches]
            """,
            "hook.seen",
            "self.seen.append",
        ),
        (
            """
            folds = {}
            for fold in range(99):
                folds[fold] = Net(128)
            """,
            "folds",
            "folds[fold] =",
        ),
    ],
    ids=["comprehension", "hook_object", "models"],
)
def test_other_things_that_grow(jobs, source, name, line):
    start = "torch.set_grad_enabled(False); model, batches = Net(), [torch.randn(500, 64)] * 200\n"
    assert Verdict(jobs, start + textwrap.dedent(source)).largest == ("growth", name, jobs.line(line))


def test_what_no_list_holds_is_not_put_down_to_a_comprehension(jobs):
    source = """
        import ctypes
        for _ in range(14):
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(torch.ones(1 << 20)))
        sizes = [len(torch.ones(count << 20)) for count in range(9)]
    """
    verdict = Verdict(jobs, source)
    assert verdict.kind is None and verdict.largest[0] == "other"


def test_a_data_set_on_the_card_is_kept_but_does_not_grow(jobs):
    source = """
        data = [torch.randn(10000, 64) for _ in range(23)]
        model = Net()
        for step in range(10):
            model(data[step][:1000]).sum().backward()
    """
    verdict = Verdict(jobs, source)
    assert verdict.largest == ("kept", "data", jobs.line("data = [")) and verdict.kind is None
    assert "grew" not in verdict.summary and "on the CPU" in verdict.fixes[0]


@pytest.mark.parametrize(
    "keep", ["total += out.mean()", "total = total + out.mean()", "outputs.append(out[:, 0].sum())"]
)
def test_a_graph_that_is_kept(jobs, keep):
    source = f"""
        def validate(model):
            total, outputs = 0, []
            for _ in range(100):
                out = model(torch.randn(200, 64))
                {keep}
            print(total, outputs)
        validate(Net())
    """
    verdict = Verdict(jobs, source)

    assert (verdict.kind, verdict.largest[2]) == ("kept_graph", jobs.line(keep))
    assert verdict.is_explained and "no_grad" in verdict.fixes[0]


def test_a_sum_that_is_yet_to_be_differentiated_is_not_to_be_detached(jobs):
    source = """
        model, total = Net(), 0
        for _ in range(100):
            total += model(torch.randn(200, 64)).mean()
        loss = total / 100
        loss.backward()
    """
    verdict = Verdict(jobs, source)
    assert verdict.kind == "activations" and "backward() on each part" in verdict.fixes[0]


def test_prove_is_offered_for_this_record_and_not_the_latest(jobs):
    fixes = Verdict(jobs, "train(Net(), 8000)").report["findings"][0]["fix"]
    assert f"gpuwhy prove {records()[-1]}" in [step["command"] for step in fixes]


def test_prove_is_not_offered_to_one_task_of_several(jobs):
    jobs.variables |= {"RANK": "0", "WORLD_SIZE": "2"}
    verdict = Verdict(jobs, "train(Net(), 8000)")
    assert any(fix.startswith("lower the batch or the length") for fix in verdict.fixes)
    assert not any("prove" in f"{step}".replace(str(jobs.folder), "") for step in verdict.report["findings"][0]["fix"])


def test_two_passes_of_one_step_are_activations(jobs):
    source = """
        model = Net()
        for step in range(3):
            left = model(torch.randn(2500, 64))
            right = model(torch.randn(2500, 64))
            (left - right).mean().backward()
    """
    verdict = Verdict(jobs, source)
    assert verdict.kind == "activations" and not verdict.total("kept_graph", "kept", "growth")


@pytest.mark.parametrize(
    ("start", "length", "kind"), [("pass", 4, "kept_graph"), ("state = state.detach()", 200, "activations")]
)
def test_a_recurrent_state_is_kept_only_if_no_step_starts_it_afresh(jobs, start, length, kind):
    source = f"""
        cell, state = Block(64), torch.randn(500, 64)
        for step in range(99):
            {start}
            for time in range({length}):
                state = cell(state)
            state.mean().backward(retain_graph=True)
    """
    assert Verdict(jobs, source).kind == kind


def test_inference_that_records_gradients(jobs):
    assert "eval mode" in Verdict(jobs, "Net().eval()(torch.randn(8000, 64))").fixes[0]


def test_training_in_eval_mode_is_not_told_to_drop_its_gradients(jobs):
    assert "eval mode" not in Verdict(jobs, "train(Net().eval(), 8000)").fixes[0]


def test_a_whole_test_set_at_once(jobs):
    source = "batch_size = 64\nwith torch.no_grad(): Net()(torch.randn(40000, 64))"
    assert "40,000 items at once" in Verdict(jobs, source).fixes[0]


def test_an_exception_that_is_kept(jobs):
    source = """
        model, errors = Net(), []
        try:
            model(torch.randn(8000, 64))
        except RuntimeError as error:
            errors.append(error)
        model(torch.randn(1000, 64))
    """
    verdict = Verdict(jobs, source)
    assert verdict.largest[:2] == ("kept", "errors") and "an earlier exception" in verdict.summary


def test_the_failure_that_ends_the_job_is_counted_after_many_that_did_not(jobs):
    source = """
        for attempt in range(60):
            try:
                torch.empty(1 << 28)
            except RuntimeError:
                pass
        train(Net(), 8000)
    """
    assert Verdict(jobs, source).largest == ("activations", "blocks.*.mlp", None)


def test_a_failure_that_the_job_recovered_from_explains_no_other(jobs):
    source = """
        try:
            train(Net(), 8000)
        except RuntimeError:
            pass
        import os, sys
        print("Traceback (most recent call last):\\nRuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB")
        sys.stdout.flush()
        os._exit(1)
    """
    report = jobs.write(MODEL + TRAIN + textwrap.dedent(source)).report()
    assert list((records()[-1] / "inside").glob("memory.*.json")) and report["failed"] and "memory" not in report


def test_without_the_hook_or_its_files_the_job_is_still_explained(jobs):
    assert Verdict(jobs, "train(Net(), 8000)", options=["--no-hook"]).shares is None
    assert Verdict(jobs, "train(Net(), 8000)").shares
    (census,) = (records()[-1] / "inside").glob("memory.*.json")
    census.write_text(census.read_text()[:100])

    report = explained(records()[-1])

    assert report["findings"][0]["cause"] == "memory.exhausted" and "memory" not in report
    assert any("damaged" in each["why"] for each in report["unchecked"])


@with_libraries
def test_generation_s_cache(jobs):
    source = """
        from transformers import GPT2Config, GPT2LMHeadModel
        model = GPT2LMHeadModel(GPT2Config(n_layer=8, n_embd=128, n_head=2, vocab_size=100)).eval()
        model.generate(torch.ones(256, 4, dtype=torch.long), max_new_tokens=500, min_new_tokens=500, pad_token_id=0)
    """
    verdict = Verdict(jobs, source)
    assert verdict.kind == "cache" and verdict.is_explained


@with_libraries
def test_trainer_s_gathered_predictions(jobs):
    source = """
        from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments
        model = GPT2LMHeadModel(GPT2Config(n_layer=1, n_embd=32, n_head=2, vocab_size=4000))
        data = [{"input_ids": list(range(16)), "labels": list(range(16))}] * 400
        Trainer(model, TrainingArguments("out", report_to=[]), eval_dataset=data, compute_metrics=dict).evaluate()
    """
    verdict = Verdict(jobs, source)
    assert verdict.kind == "growth" and "all_preds" in verdict.summary and "eval_accumulation_steps" in verdict.fixes[0]


@with_libraries
def test_lightning_is_counted_before_it_tears_down(jobs):
    source = """
        import lightning
        class Task(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.net, self.outputs = Net(), []
            def training_step(self, batch, index):
                out = self.net(batch)
                self.outputs.append(out.detach())
                return out.mean()
            def configure_optimizers(self):
                return torch.optim.AdamW(self.parameters())
        task = Task()
        trainer = lightning.Trainer(logger=False, enable_checkpointing=False, enable_progress_bar=False, max_epochs=1)
        trainer.fit(task, torch.utils.data.DataLoader([torch.randn(500, 64)] * 100, batch_size=None))
    """
    verdict = Verdict(jobs, source)
    assert verdict.largest == ("growth", "task.outputs", jobs.line("outputs.append"))
    assert "grew every step" in verdict.summary and verdict.total("optimizer") and verdict.is_explained


@with_libraries
def test_jax_through_its_live_arrays(jobs):
    source = """
        import jax, jax.numpy as jnp
        params = {"dense": {"kernel": jnp.ones((1024, 1024))}}
        opt_state, samples = (jnp.zeros((1024, 1024)), jnp.zeros((1024, 1024)) + 1), []
        for step in range(20):
            samples.append(params["dense"]["kernel"] * step)
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 4194304 bytes.")
    """
    verdict = Verdict(jobs, source, prelude="")

    assert verdict.largest == ("growth", "samples", jobs.line("samples.append"))
    assert [verdict.total(kind) for kind in ("growth", "weights", "optimizer")] == [80 * MIB, 4 * MIB, 8 * MIB]


@pytest.mark.parametrize("cache", ["functools.cache", "functools.lru_cache(maxsize=128)"])
def test_the_results_of_a_memoised_function(jobs, cache):
    verdict = Verdict(jobs, f"""
        import functools
        @{cache}
        def mask_for(length):
            return torch.ones(length, 1024)
        for length in range(1000, 1100):
            mask_for(length).sum()
    """)  # fmt: skip
    assert (verdict.kind, verdict.largest) == ("growth", ("growth", "mask_for", jobs.line(cache)))
    assert "in the cache of its results" in verdict.summary and "lru_cache(maxsize=1)" in verdict.fixes[0]


@pytest.mark.parametrize(("classes", "rows", "are_the_most"), [(8000, 1200, True), (10, 8000, False)])
def test_the_logits_of_a_frozen_head(jobs, classes, rows, are_the_most):
    verdict = Verdict(jobs, f"""
        class Model(Net):
            def forward(self, x):
                logits = super().forward(x)
                return nn.functional.cross_entropy(logits, torch.zeros(len(x), dtype=torch.long))
        model = Model()
        model.head = nn.Linear(64, {classes}).requires_grad_(False)
        train(model, {rows})
    """)  # fmt: skip
    assert (verdict.kind, verdict.largest[1] == "head") == ("activations", are_the_most)
    assert ("in the logits of `head`" in verdict.summary) == are_the_most
    assert any("loss in chunks" in fix for fix in verdict.fixes[:2]) == are_the_most


def test_what_a_layer_holds_without_gradients_is_put_down_to_it(jobs):
    verdict = Verdict(jobs, "with torch.no_grad(): Net()(torch.ones(36000, 64))")
    assert verdict.largest[:2] == ("activations", "blocks.*.mlp")


@pytest.mark.parametrize(("rows", "kind"), [("len(x)", "activations"), ("2500", "other")])
def test_a_part_of_an_expression_is_the_steps_if_it_has_the_batchs_rows(jobs, rows, kind):
    verdict = Verdict(jobs, f"""
        class Scores(nn.Linear):
            def forward(self, x):
                return torch.ones({rows}, 4096) + torch.ones({rows}, 4096)
        with torch.no_grad():
            Scores(1, 1)(torch.ones(2400, 1))
    """)  # fmt: skip
    assert verdict.largest[0] == kind
