"""`gpuwhy prove` on real PyTorch jobs that outgrow a small stand-in card. Each cure is then run without gpuwhy."""

import os
import re
import subprocess
import textwrap
from pathlib import Path

import pytest
from support.hooked_jobs import FAULT
from support.launching import GPUWHY
from support.proving import Proof

pytestmark = pytest.mark.slow

# A sample takes about 0.25 MiB in training, and the card has 64 MiB.
MODEL = """\
import fake_card, torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
fake_card.plug(64)
def network():
    return nn.Sequential(nn.Linear(4, 256), nn.Tanh(), nn.Linear(256, 256), nn.Tanh(), nn.Linear(256, 1))
def samples(count, length=64):
    return TensorDataset(torch.randn(count, length, 4))
def fit(loader, accumulation=1):
    model = network()
    optimizer = torch.optim.Adam(model.parameters())
    for index, (inputs,) in enumerate(loader):
        model(inputs).mean().backward()
        if (index + 1) % accumulation == 0:
            optimizer.step()
            optimizer.zero_grad()
    return model
"""


def prove(jobs, *words):
    """Of the latest record, or else of these words."""
    words = [*GPUWHY, "prove", "--yes", "--format", "json", *(["--", *words] if words else [])]
    before = {path: path.read_bytes() for path in jobs.folder.glob("*.*") if path.is_file()}
    result = subprocess.run(words, cwd=jobs.folder, env=os.environ | jobs.variables, capture_output=True, text=True)
    proof = Proof(result)
    assert sum(row["runs"] for row in proof.report["experiments"]) <= 5
    assert before == {path: path.read_bytes() for path in before}
    outputs = Path(os.environ["XDG_STATE_HOME"]).rglob("output.log")
    assert not any(FAULT in path.read_text() for path in outputs)
    proof.fix = proof.report["findings"][0]["fix"][0]["text"]
    return proof


def runs_alone(jobs, command):
    assert "gpuwhy" not in command.lower().replace(jobs.python.lower(), "")
    return subprocess.run(command, shell=True, cwd=jobs.folder, env=os.environ | jobs.variables).returncode == 0


def job(jobs, source):
    return jobs.write(MODEL, "parts.py").write("from parts import *\n" + textwrap.dedent(source).lstrip("\n"))


def edit(jobs, fix):
    """Follows the fix to the letter."""
    for name, number, old, new in re.findall(r"([\w.]+):(\d+): (.*?\d+) -> (\d+)", fix):
        lines = (jobs.folder / name).read_text().split("\n")
        assert old in lines[int(number) - 1]
        lines[int(number) - 1] = lines[int(number) - 1].replace(old, re.sub(r"\d+$", new, old))
        (jobs.folder / name).write_text("\n".join(lines))


def test_flags_left_at_their_defaults_get_a_command_that_keeps_the_effective_batch(jobs):
    job(jobs, """
        import argparse
        def options():
            parser = argparse.ArgumentParser()
            parser.add_argument("-b", "--batch-size", type=int, default=1024)
            parser.add_argument("--eval-batch-size", type=int, default=1024)
            parser.add_argument("--grad-accum", type=int, default=1)
            return vars(parser.parse_args())
        given = options()
        fit(DataLoader(samples(4096), given["batch_size"]), given["grad_accum"])
    """).run()  # fmt: skip
    proof = prove(jobs)
    assert (proof.status, proof.findings) == (0, [("memory.exhausted", "certain")])
    assert proof.report["experiments"][0]["runs"] == 1
    batch, steps = map(int, re.search(r"train\.py --batch-size (\d+) --grad-accum (\d+)$", proof.command).groups())
    assert batch * steps == 1024 and batch >= 128 and "effective batch is kept" in proof.fix
    assert runs_alone(jobs, proof.command)


def test_a_constant_and_then_the_evaluations_literal_are_lines_to_edit(jobs):
    job(jobs, """
        BATCH = 512
        model = fit(DataLoader(samples(2048), batch_size=BATCH))
        val_loader = DataLoader(samples(2048), batch_size=2048)
        with torch.no_grad():
            for (inputs,) in val_loader:
                model(inputs)
    """).run()  # fmt: skip
    proof = prove(jobs)
    assert proof.command is None and "train.py:2: BATCH = 512 -> " in proof.fix and "train.py:4: " in proof.fix
    assert "results can change" in proof.fix
    edit(jobs, proof.fix)
    assert runs_alone(jobs, f"{jobs.python} train.py")


def test_a_late_long_sample_is_passed_by_a_job_that_never_ends(jobs):
    job(jobs, """
        import itertools, sys
        def batches(size):
            for start in itertools.count(0, size):
                yield (torch.randn(size, 256 if start <= 1000 < start + size else 16, 4),)
        fit(batches(int(sys.argv[2])))
    """)  # fmt: skip
    proof = prove(jobs, jobs.python, "train.py", "--bs", "128")
    assert 16 <= int(proof.command.rpartition("--bs ")[2]) <= 62
    assert "ran well past the failure" in proof.fix


@pytest.mark.parametrize("jobs", ["transformers"], indirect=True)
def test_hydra_gets_an_override_for_its_section(jobs):
    jobs.write("data:\n  batch_size: 600\neval:\n  batch_size: 8\n", "config.yaml")
    job(jobs, """
        import hydra
        @hydra.main(config_path=".", config_name="config", version_base=None)
        def main(cfg):
            fit(DataLoader(samples(1200), cfg.data.batch_size))
        main()
    """).run("eval.batch_size=16")  # fmt: skip
    proof = prove(jobs)
    assert re.search(r"eval\.batch_size=16 data\.batch_size=\d{3}$", proof.command)
    assert runs_alone(jobs, proof.command)


@pytest.mark.parametrize("jobs", ["transformers"], indirect=True)
def test_with_a_batch_of_one_what_click_offers_is_tried(jobs):
    job(jobs, """
        import click
        from torch.utils.checkpoint import checkpoint
        @click.command()
        @click.option("--batch-size", default=1)
        @click.option("--gradient-checkpointing", is_flag=True)
        def main(batch_size, gradient_checkpointing):
            layers = nn.ModuleList(nn.Sequential(*(nn.Linear(32, 32) for _ in range(8))) for _ in range(8))
            optimizer = torch.optim.SGD(layers.parameters(), lr=0.1)
            for step in range(2):
                x = torch.randn(batch_size, 16384, 32)
                for layer in layers:
                    x = checkpoint(layer, x, use_reentrant=False) if gradient_checkpointing else layer(x)
                x.mean().backward()
                optimizer.step()
        main()
    """).run()  # fmt: skip
    assert prove(jobs).command.endswith("train.py --gradient-checkpointing")


@pytest.mark.parametrize("jobs", ["transformers"], indirect=True)
def test_trainer_gets_a_smaller_batch_and_then_stops_gathering_its_predictions_on_the_gpu(jobs):
    jobs.write("""
        import fake_card, torch
        from transformers import GPT2Config, GPT2LMHeadModel, HfArgumentParser, Trainer, TrainingArguments
        (arguments,) = HfArgumentParser(TrainingArguments).parse_args_into_dataclasses()
        fake_card.plug(64)
        model = GPT2LMHeadModel(GPT2Config(vocab_size=2000, n_embd=32, n_layer=1, n_head=2, n_positions=64))
        data = [{"input_ids": ids, "labels": ids} for ids in torch.randint(0, 2000, (128, 64))]
        trainer = Trainer(model, arguments, train_dataset=data, eval_dataset=data, compute_metrics=lambda _: {})
        trainer.train()
        trainer.evaluate()
    """).run("--output_dir=out", "--per_device_train_batch_size=64", "--max_steps=2", "--save_strategy=no")  # fmt: skip
    expected = r"size=(8|16) .* --gradient_accumulation_steps (8|4) --eval_accumulation_steps 1$"
    assert re.search(expected, prove(jobs).command)


def test_a_leak_is_not_rerun(jobs):
    job(jobs, """
        BATCH = 16
        model, history = network(), []
        for (inputs,) in DataLoader(samples(4096), batch_size=BATCH):
            history.append(model[:2](inputs).detach())
    """).run()  # fmt: skip
    proof = prove(jobs)
    assert [row["runs"] for row in proof.report["experiments"]] == [0]
    assert proof.command is None and "history" in proof.report["findings"][0]["summary"]


def test_a_job_that_leaves_the_gpu_when_its_batch_is_small_is_not_cured(jobs):
    jobs.write("""
        import sys, torch, fake_card
        batch = int(sys.argv[2])
        if batch > 500:
            fake_card.plug(64)
        torch.nn.Sequential(torch.nn.Linear(4, 256), torch.nn.Tanh())(torch.randn(batch, 64, 4))
    """).run("--batch", "600")  # fmt: skip
    proof = prove(jobs)
    assert proof.command is None and proof.row("--batch")["outcome"] == "ran on the CPU"
