"""Which of a job's settings prove would change, and that its edits reach a job without touching a file."""

import os
import subprocess
import sys
import textwrap
from types import SimpleNamespace

import pytest

from gpuwhy import inside
from gpuwhy.diagnosis.ledger import Ledger, Need
from gpuwhy.knowledge.setting_roles import role_of
from gpuwhy.model.census import Census, Optimizer
from gpuwhy.model.sizes import Offered
from gpuwhy.model.units import GIB
from gpuwhy.prove.fitting.alteration import Alteration
from gpuwhy.prove.fitting.remedies import Remedies, Resize
from gpuwhy.prove.fitting.shortage import Shortage
from gpuwhy.prove.job import Job


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(**files):
    for name, text in files.items():
        with open(".".join(name.rsplit("_", 1)), "w") as file:
            file.write(textwrap.dedent(text).lstrip("\n"))


def alterations(command="python train.py", offered=(), shape=(64, 512), phase="forward", kind="activations", weights=1):
    """Each remedy in turn, with a size of 16, for a job that trains with Adam on 80 GiB."""
    census = Census(optimizers=(Optimizer("Adam"),), input_shape=shape, settings=tuple(offered))
    need = Need(weights * GIB, weights * GIB, 2 * weights * GIB, weights * GIB)
    ledger = Ledger("", census, (), 79 * GIB, 80 * GIB, GIB, 0, need, kind)
    incident = SimpleNamespace(calls=[], called=lambda pattern: False, capabilities={})
    shortage, job = Shortage(None, incident, ledger, phase), Job(tuple(command.split()), os.getcwd(), {}, {})
    remedies = Remedies(job, shortage).against(shortage, {})
    return [Alteration(job, each.values(16) if isinstance(each, Resize) else dict([each])) for each in remedies]


def flag(spellings, value, **more):
    flags = tuple(spellings.split())
    return Offered(flags[-1].lstrip("-").replace("-", "_"), "flag", value, flags, file="train.py", **more)


@pytest.mark.parametrize(
    "name, value, role",
    [("--batchSize", "8", "batch"), ("data.train_bs", "8", "batch"), ("BATCH_SIZE_TEST", "8", "batch"),
     ("num_batches", "8", None), ("--n_jobs", "8", None), ("log_n_batch", "8", None), ("batch_norm", "True", None),
     ("max_source_length", "512", "length"), ("hidden_size", "512", None), ("--checkpoint", "last.pt", None),
     ("accum_loss", "0", None), ("--grad-ckpt", "False", "checkpointing"), ("precision", "32", "precision")],
)  # fmt: skip
def test_roles(name, value, role):
    assert role_of(name, value) == role


@pytest.mark.parametrize(
    "command, offered, expected",
    [("python train.py -b 64 --lr 1", [flag("-b --batch-size", "8")], "python train.py -b 16 --lr 1"),
     ("torchrun --nproc_per_node 2 -m train", [flag("--bs", "64"), flag("--accum", "2")],
      "torchrun --nproc_per_node 2 -m train --bs 16 --accum 8"),
     ("python train.py --batch_size=128 --micro_batch_size=64", [],
      "python train.py --batch_size=128 --micro_batch_size=16"),
     ("python train.py 3 64 --seed 64", [Offered("args.batch", "variable", "64")], "python train.py 3 16 --seed 64"),
     ("python train.py val.batch_size=64", [Offered("batch_size", "override", "64", file="train.py")],
      "python train.py val.batch_size=64 batch_size=16")],
)  # fmt: skip
def test_the_command_is_edited(command, offered, expected):
    assert alterations(command, offered)[0].command == expected


def test_the_evaluation_has_its_own_batch_and_no_accumulation():
    offered = [flag("--train_batch_size", "64"), flag("--eval_batch_size", "64"), flag("--accum", "1")]
    assert alterations(offered=offered, phase="evaluation")[0].command == "python train.py --eval_batch_size 16"


def test_a_program_that_divides_its_batch_gets_only_more_accumulation():
    write(train_py="micro = args.batch_size // args.accum")
    offered = [flag("--batch-size", "64"), flag("--accum", "1")]
    assert alterations(offered=offered)[0].command == "python train.py --accum 4"


def test_a_flag_that_the_input_does_not_bear_out_comes_second():
    write(train_py="loader = DataLoader(data, 64)")
    first, second = alterations(offered=[flag("--batch-size", "32")])
    assert first.edits == ["train.py:1: loader = DataLoader(data, 64 -> 16"] and "--batch-size" in second.command


def test_a_records_text_never_becomes_a_command():
    assert alterations(offered=[Offered("batch_size", "flag", "64", ("--bs;reboot",), file="train.py")]) == []


@pytest.mark.parametrize(
    "weights, phase, expected",
    [(25, "forward", ["--optimizer sgd"]), (18, "optimizer", ["--optimizer sgd", "foreach False (train.py:1)"])],
)
def test_no_batch_is_tried_where_the_optimizer_does_not_fit(weights, phase, expected):
    write(train_py="optimizer = AdamW(model.parameters(), lr=1e-3)")
    offered = [flag("--batch-size", "64"), flag("--optimizer", "adamw", choices=("adamw", "sgd"))]
    found = alterations(offered=offered, phase=phase, kind="optimizer", weights=weights)
    assert [each.label for each in found] == expected


def test_with_a_batch_of_one_the_harmless_comes_first():
    offered = [flag("--batch-size", "1"), flag("--seq-len", "512")]
    offered += [flag(name, "False", is_switch=True) for name in ("--fp16", "--bf16", "--grad-checkpoint")]
    labels = [each.label for each in alterations(offered=offered, shape=(1, 512))]
    assert labels == ["--grad-checkpoint", "--bf16", "--seq-len 16"]


SPAWNS = """
    import multiprocessing
    BATCH = 64
    def work():
        print(BATCH)
    if __name__ == "__main__":
        child = multiprocessing.get_context("spawn").Process(target=work)
        child.start()
"""
TRAINER = """
    def TrainingArguments(folder, **given):
        print(given["per_device_train_batch_size"], given["gradient_accumulation_steps"])
    TrainingArguments("é", per_device_train_batch_size=64)
"""


@pytest.mark.parametrize(
    "command, files, printed",
    [("train.py", {"train_py": "B, T = 64, 512\nprint(B, T, __name__)"}, "16 512 __main__"),
     ("-m train", {"train_py": "class Config:\n    batch_size: int = 2**6\nprint(Config.batch_size)"}, "16"),
     ("train.py", {"train_py": "import conf\nprint(conf.C)", "conf_py": "C = {'batch': 64}"}, "{'batch': 16}"),
     ("train.py", {"train_py": "import os\nbs = int(os.getenv('BS', '64'))\nprint(bs)"}, "16"),
     ("train.py", {"train_py": "randn = print\nrandn(64, 3)\nrandn(64)\nrandn(3, 64)"}, "16 3\n16\n3 64"),
     ("train.py", {"train_py": SPAWNS}, "16"),
     ("train.py", {"train_py": TRAINER}, "16 4"),
     ("train.py", {"train_py": "import pathlib\nprint(pathlib.Path('c.yaml').read_text())",
                   "c_yaml": "eval:\n  batch_size: 64\ntrain:\n  batch_size: 64  # of one GPU"},
      "eval:\n  batch_size: 64\ntrain:\n  batch_size: 16  # of one GPU"),
     ("", {"train_py": "import sys\nprint(*sys.argv[1:])", "go_sh": f"{sys.executable} train.py --batch-size 64"},
      "--batch-size 16")],
)  # fmt: skip
def test_an_edit_reaches_the_job_and_leaves_nothing_behind(command, files, printed, tmp_path):
    write(**files)
    change = alterations(f"{sys.executable} {command}" if command else "sh go.sh")[0]
    plain = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    hooked = {**plain, **change.change.variables, "PYTHONPATH": inside.STARTUP_FOLDER, "GPUWHY_HOOK_FAULTS": "1"}
    edited, after = (
        subprocess.run(change.job.words, env=each, capture_output=True, text=True) for each in (hooked, plain)
    )
    assert (edited.returncode, edited.stdout.strip(), edited.stderr) == (0, printed, "")
    assert "16" not in after.stdout


def test_argparse_behaves_as_before_while_its_flags_are_noted():
    source = """
        import argparse, copy, sys
        parser = argparse.ArgumentParser(prog="x", formatter_class=argparse.ArgumentDefaultsHelpFormatter)
        action = parser.add_argument("-b", "--batch-size", type=int, default=8, help="of one GPU")
        parser.add_argument("--api-token", default="secret")
        parser.set_defaults(batch_size=64)
        print(action, copy.deepcopy(action).default, parser.parse_args([]), parser.format_help())
        del parser, action
        if "_gpuwhy.flags" in sys.modules:
            print(sys.modules["_gpuwhy.flags"].offered([]), file=sys.stderr)
    """
    words = [sys.executable, "-c", textwrap.dedent(source)]
    hook = {"PYTHONPATH": inside.STARTUP_FOLDER, inside.FOLDER: os.getcwd()}
    plain, hooked = (subprocess.run(words, env=each, capture_output=True, text=True) for each in ({}, hook))
    assert "default: 64" in plain.stdout and hooked.stdout == plain.stdout
    assert "'value': '64', 'flags': ('-b', '--batch-size')" in hooked.stderr and "secret" not in hooked.stderr
