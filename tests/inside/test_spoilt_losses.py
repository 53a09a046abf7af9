"""`numeric.nan` for a PyTorch job that prints no loss."""

import json
import shutil
from pathlib import Path

import pytest
from support.launching import explained, last_record, records, running

import gpuwhy
from gpuwhy.launch.monitor.loss_from_hook import loss_warnings

RECORD = Path(__file__).parents[1] / "fixtures" / "records" / "unprinted_nan"
STEP = """
import os, sys, time, torch
NAN, INF = float("nan"), float("inf")
weight = torch.ones(2, requires_grad=True)

def step(value, dtype=torch.float32):
    (weight.sum() * value).to(dtype).backward()  # here

def steps(*stretches, **how):
    for value, count in stretches:
        for _ in range(count):
            step(value, **how)
"""
# Each is run in a fork of its own, since PyTorch takes seconds to import.
CASES = f"""{STEP}
from torch.utils.checkpoint import checkpoint

def spoilt(): steps((1, 20), (NAN, 10))
def never_finite(): steps((NAN, 40))
def overflowed(): steps((1, 5), (INF, 2), (NAN, 40), dtype=torch.bfloat16)
def in_float64(): steps((1, 5), (-INF, 40), dtype=torch.float64)
def in_float16(): steps((1, 5), (NAN, 40), dtype=torch.float16)
def killed(): steps((1, 5), (NAN, 40)), os._exit(0)
def under_a_default_device():
    with torch.device("cpu"):
        steps((1, 5), (NAN, 40))
def with_passes_inside_and_beside():
    for number in range(50):
        torch.autograd.grad(weight.sum(), weight)
        (checkpoint(torch.sum, weight, use_reentrant=True) * (NAN if number >= 5 else 1)).view(1).backward()
def both_of_two():
    for number in range(50):
        step(NAN if number >= 5 else 1), step(NAN if number >= 5 else 1)

def a_few_bad_batches(): steps(*[(1, 5), (NAN, 3)] * 30)
def a_bad_end(): steps((1, 20), (NAN, 9))
def comes_back(): steps((1, 5), (NAN, 140), (1, 5))
def one_of_two():
    end = time.monotonic() + 1
    while time.monotonic() < end:  # long after its passes have come to be sampled
        steps((NAN, 5), (1, 1))
        assert not os.listdir(os.environ["GPUWHY_INSIDE"])
def scaled_by_hand(): steps((INF, 200), dtype=torch.float16)
def lr_find(): steps((1, 20), (NAN, 80))
def next_trial():
    if os.fork() == 0:
        sys.exit(steps((NAN, 40)))
    os.wait()
    assert os.listdir(os.environ["GPUWHY_INSIDE"])
    steps((1, 1))
def scaler_overflows():
    if not hasattr(torch.amp, "GradScaler"):
        return
    scaler, optimizer = torch.amp.GradScaler("cpu", init_scale=2.0**100), torch.optim.SGD([weight], 0.1)
    for _ in range(60):
        optimizer.zero_grad()
        scaler.scale(weight.half().sum().float()).backward()
        scaler.step(optimizer), scaler.update()
    assert scaler.get_scale() == 2.0**40

step(1)
for name in sys.argv[1:]:
    if os.fork() == 0:
        globals()[name]()
        sys.exit()
    assert os.wait()[1] == 0, name
    os.renames(os.environ["GPUWHY_INSIDE"], name + "/inside"), os.makedirs(os.environ["GPUWHY_INSIDE"])
"""
SPOILT = {
    "spoilt": ("NaN", 20), "never_finite": ("NaN", 0), "overflowed": ("non-finite", 5), "in_float64": ("infinite", 5),
    "in_float16": ("NaN", 5), "killed": ("NaN", 5), "under_a_default_device": ("NaN", 5),
    "with_passes_inside_and_beside": ("NaN", 5), "both_of_two": ("NaN", 10),
}  # fmt: skip
SOUND = (
    "a_few_bad_batches", "a_bad_end", "comes_back", "one_of_two", "scaled_by_hand", "lr_find", "next_trial",
    "scaler_overflows",
)  # fmt: skip


def nan_warnings(*paths):
    return [each for each in explained(*paths or records()[-1:])["warnings"] if each["id"] == "numeric.nan"]


@pytest.mark.slow
def test_spoilt_losses_are_told_from_their_look_alikes(jobs):
    assert jobs.write(CASES).run(*SPOILT, *SOUND).returncode == 0
    told = {
        name: (warning.summary.split()[4], warning.where.step)
        for name in (*SPOILT, *SOUND)
        for warning in loss_warnings(str(jobs.folder / name), "")
    }
    assert told == SPOILT


@pytest.mark.slow
def test_a_short_job_is_warned_of_once_with_its_line(jobs):
    result = jobs.write(f"{STEP}steps((1, 20), (NAN, 40))").run()
    assert (result.returncode, result.stdout, result.stderr.count("numeric.nan")) == (0, "", 1)
    [warning] = nan_warnings()
    assert "NaN since backward pass 20 (counted from 0), and still was at pass 59" in warning["summary"]
    assert (Path(warning["where"]["file"]).name, warning["where"]["line"]) == ("train.py", jobs.line("# here"))


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["printed", "recovered"])
def test_a_running_job_is_warned_of_before_its_output_comes_and_not_again(jobs, ending):
    jobs.write(f"""{STEP}
for number in range(60):
    step(NAN if number >= 20 else 1)
    print("step", number, "loss", NAN if number >= 20 else 1.5)
if sys.stdin.readline().strip() == "recovered":
    step(1), print("step 60 loss 1.25")
""")
    variables = jobs.variables | {"PYTHONUNBUFFERED": ""}
    with running([jobs.python, "train.py"], variables=variables, cwd=jobs.folder) as process:
        assert "NaN since backward pass 20" in next(line for line in process.stderr if "gpuwhy" in line)
        _, rest = process.communicate(f"{ending}\n")
    assert ("numeric.nan" in rest, "finite again" in rest) == (False, ending == "recovered")
    assert [each["evidence"][0]["line"] for each in nan_warnings()] == ([21] if ending == "printed" else [])


@pytest.mark.slow
def test_a_long_job_s_passes_are_sampled_and_the_warning_says_so(jobs):
    jobs.write(f"""{STEP}
steps((1, 3000))
while not os.listdir(os.environ["GPUWHY_INSIDE"]):
    step(NAN)
""").run()
    [path] = (records()[-1] / "inside").iterdir()
    streak, [warning] = json.loads(path.read_text()), nan_warnings()
    assert streak["last_finite"] < 3000 <= streak["first"] == warning["where"]["step"]
    assert ("one of backward passes" in warning["summary"]) == (streak["first"] - streak["last_finite"] > 1)


@pytest.mark.slow
def test_of_two_ranks_the_one_that_had_it_first_is_named(jobs):
    jobs.write(
        """
        import torch, torch.distributed as dist
        def train(rank):
            dist.init_process_group("gloo", "file://meeting", rank=rank, world_size=2)
            model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
            optimizer = torch.optim.SGD(model.parameters(), 0.01)
            for step in range(60):
                loss = model(torch.full((2,), 1 - 2.0 * ((rank, step) == (1, 20))).log()).square().sum()
                optimizer.zero_grad(), loss.backward(), optimizer.step()
            dist.destroy_process_group()
        torch.multiprocessing.start_processes(train, nprocs=2, start_method="fork")
    """.replace("file://", f"file://{jobs.folder}/")
    )
    jobs.variables["GLOO_SOCKET_IFNAME"] = "lo"
    assert jobs.run().stderr.count("numeric.nan") == 1
    assert [(each["where"]["rank"], each["where"]["step"]) for each in nan_warnings()] == [(1, 20)]


@pytest.mark.slow
@pytest.mark.parametrize("jobs", ["transformers"], indirect=True)
def test_trainer_that_logs_nothing(jobs):
    jobs.write("""
        import torch, transformers
        class Net(torch.nn.Linear):
            def forward(self, x):
                return {"loss": super().forward(x.log()).square().mean()}
        rows = [{"x": torch.full((2,), -1.0)}] * 40
        settings = transformers.TrainingArguments(
            "out", per_device_train_batch_size=1, num_train_epochs=1, save_strategy="no", report_to=[], use_cpu=True
        )
        transformers.Trainer(Net(2, 1), settings, train_dataset=rows).train()
    """).run()
    [warning] = nan_warnings()
    assert (warning["where"]["step"], warning["where"]["line"]) == (0, jobs.line(".train()"))
    assert any("never finite" in step["text"] for step in warning["fix"])


@pytest.mark.slow
@pytest.mark.parametrize("jobs", ["transformers"], indirect=True)
def test_lightning_s_finder_is_passed_over_and_its_fit_is_not(jobs):
    jobs.write("""
        import lightning, os, torch
        class Net(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.layer, self.lr = torch.nn.Linear(2, 1), 0.1
            def training_step(self, x):
                return self.layer(x).square().mean() * (float("nan") if self.global_step >= 15 else 1)
            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), self.lr)
        quiet = dict.fromkeys(["logger", "enable_progress_bar", "enable_checkpointing"], False)
        rows = torch.utils.data.DataLoader(torch.ones(60, 2))
        finder = lightning.pytorch.tuner.Tuner(lightning.Trainer(max_epochs=1, **quiet))
        finder.lr_find(Net(), rows, num_training=60, early_stop_threshold=None, update_attr=False)
        os.renames(os.environ["GPUWHY_INSIDE"], "finder/inside"), os.makedirs(os.environ["GPUWHY_INSIDE"])
        lightning.Trainer(max_epochs=1, **quiet).fit(Net(), rows)
    """).run()
    assert list((jobs.folder / "finder" / "inside").iterdir()) and not loss_warnings(str(jobs.folder / "finder"), "")
    assert [each["where"]["line"] for each in nan_warnings()] == [jobs.line(".fit(")]
    assert [each["id"] for each in last_record()["warnings"]] == ["numeric.nan"]


@pytest.mark.parametrize(
    ("output", "is_told"),
    [
        ("", True),
        ("step 59: the loss is NaN, skipping the update\n", False),
        ("lr_find step 59 lr 1e+2 loss nan\n", False),
        ("skipping 3 files that have no label\n", True),
        ("step 50 loss 0.25\n", False),  # what it learns from is finite, beside a term that is the mean of nothing
        ("step 10 loss 0.25\n", True),  # the rest is still in its buffer
        ("step 50 {'loss': 0.0}\n", True),
    ],
)
def test_the_job_s_last_words_may_account_for_it(output, is_told):
    assert bool(loss_warnings(str(RECORD), output)) == is_told


def test_a_damaged_file_is_passed_over(tmp_path):
    record = shutil.copytree(RECORD, tmp_path / "record")
    next((record / "inside").iterdir()).write_text('{"readings": "many"')
    assert loss_warnings(str(record), "") == [] and gpuwhy.explain(record).warnings[0].where.step == 20


def test_of_many_tasks_it_is_told_once_and_a_log_s_version_wins(tmp_path):
    for rank, step in enumerate((21, 20)):
        path = shutil.copytree(RECORD, tmp_path / f"rank{rank}") / "record.json"
        record = json.loads(path.read_text())
        record["task"] |= {"rank": rank, "world_size": 2}
        record["warnings"][0] |= {"summary": f"since pass {step}", "where": {"rank": rank, "step": step}}
        path.write_text(json.dumps(record))
    tasks = tmp_path / "rank0", tmp_path / "rank1"
    assert [each["where"]["rank"] for each in nan_warnings(*tasks)] == [1]
    (tasks[0] / "output.log").write_text("".join(f"step {step} loss nan\n" for step in range(21, 60)))
    assert [each["evidence"][0]["line"] for each in nan_warnings(*tasks)] == [1]
