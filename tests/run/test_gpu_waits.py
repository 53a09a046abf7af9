"""Why a GPU waits, from stacks and readings; and the healthy jobs that look the same."""

import pytest
from support.stretches import (
    AUTOGRAD,
    BACKWARD,
    FETCH,
    FORWARD,
    FROM_WORKERS,
    LOOP,
    MODULE,
    NEXT,
    STEP,
    lib,
    own,
    rank,
    stretch,
)  # fmt: skip

from gpuwhy.diagnosis.drivers import drivers_of
from gpuwhy.diagnosis.gpu_wait import wait_in
from gpuwhy.diagnosis.unused_gpus import as_a_waste, without_work
from gpuwhy.engine.slowness import Scene, unused_warning, wait_warning
from gpuwhy.engine.verdict import diagnose
from gpuwhy.host.own_source import is_kept_from_training
from gpuwhy.knowledge.gpu_variables import grant_of
from gpuwhy.model.event_types import Frame
from gpuwhy.model.facts import Command, Platform
from gpuwhy.model.findings import Evidence

SCENE = Scene("node", None, (0, 1, 2, 3))
LOADING, AWAITING = LOOP + NEXT + FETCH, LOOP + NEXT + FROM_WORKERS
SAVE = own(30, "torch.save(state, path)") + lib("torch/serialization.py:save", "torch/serialization.py:_save")
DYNAMO = lib("torch/_dynamo/convert_frame.py:__call__", "torch/_inductor/compile_fx.py:compile_fx")
JITTED = own(31, "params, loss = update(params, batch)")
TRACING = JITTED + lib("jax/_src/pjit.py:cache_miss", "jax/_src/pjit.py:_trace_for_jit")
XLA = JITTED + lib("jax/_src/pjit.py:cache_miss", "jax/_src/compiler.py:backend_compile_and_load")
ITEM, SLEEP = own(32, "total += loss.item()"), own(33, "time.sleep(0.5)")
PLOT = own(34, "figure.savefig(name)") + lib("matplotlib/figure.py:savefig", "PIL/Image.py:save")
QUEUE = own(35, "batch = ready.get()") + lib("../queue.py:get", "../threading.py:wait")
TRAINER = own(36, "trainer.train()") + lib("transformers/trainer.py:train")
ALL_REDUCE = own(37, "dist.all_reduce(grads)") + lib("torch/distributed/distributed_c10d.py:all_reduce")
BY_HAND = own(38, "boxes = suppress(boxes)") + own(5, "if overlap(a, b) > 0.5:", "suppress")
DDP = own(21, "loss = model(x)") + lib("torch/nn/parallel/distributed.py:forward") + MODULE
IMPORTING = own(1, "import timm") + (lib("x:_find_and_load")[0]._replace(file="<frozen importlib._bootstrap>"),)  # noqa: RUF005


def mostly(calls, step=STEP):
    return [*[calls] * 18, *step]


def cured(warning, *words, scheduler=None):
    source = Evidence("record", None, "")
    facts = [warning, Command(source, words or ("python", "train.py")), Platform(source, "linux", scheduler=scheduler)]
    return diagnose(facts).warnings[0]


def told(*stretches, scene=SCENE, **options):
    wait = wait_in(drivers_of(stretches * (2 // len(stretches))), **options)
    return wait_warning(wait, scene) if wait and wait.is_settled else None


@pytest.mark.parametrize(
    ("seen", "kind", "line", "says", "fix"),
    [
        (stretch(rank(mostly(LOADING))), "input", 9, "waits for data 90%", "num_workers=15"),
        (stretch(rank(mostly(LOADING)), busy=0), "input", 9, "no workers", "num_workers=15"),
        (stretch(rank(mostly(LOADING)), busy=0.5), "input", 9, "waits for data 50%", "num_workers=15"),
        (stretch(rank(mostly(LOADING)), cores=1), "input", 9, "too few free cores", "more cores"),
        (stretch(rank(mostly(LOADING), cpu=0.1)), "input", 9, "waiting for reads", "num_workers=16"),
        (stretch(rank(mostly(AWAITING), workers=[(1, 0)] * 2)), "input", 20, "has 2 workers", "num_workers=15"),
        (stretch(rank(mostly(AWAITING), workers=[(0.3, 0.7)] * 6)), "input", 20, "too few free cores", "more cores"),
        (stretch(rank(mostly(AWAITING), workers=[(0.1, 0)] * 16)), "input", 20, "waiting for reads", "a local disk"),
        (
            stretch(rank(mostly(TRAINER + NEXT + FROM_WORKERS), workers=[(1, 0)], worker_calls=[NEXT + FETCH])),
            "input", 9, "has 1 worker (", "dataloader_num_workers=15",
        ),
        (
            stretch(rank(mostly(LOOP + lib("torch/utils/data/dataloader.py:_get_iterator")))),
            "input", 20, "anew", "persistent_workers",
        ),
        (
            stretch(rank(mostly(LOOP + own(7, "x = rng.normal(size=n)", "batches"), [JITTED]))),
            "input", 7, "no workers", "other processes",
        ),
        (stretch(rank(mostly(QUEUE))), "input", 35, "waits for data", "other processes"),
        (stretch(rank(None, cpu=0.1, workers=[(1, 0)] * 2)), "input", None, "has 2 workers", "num_workers=15"),
        (stretch(rank(mostly(ITEM))), "host", 32, "waits 81% of the time", ".item()"),
        (stretch(rank(mostly(PLOT))), "host", 34, "logs or plots", "every few hundred steps"),
        (stretch(rank(mostly(SAVE))), "host", 30, "saves checkpoints", "every 15 minutes"),
        (
            stretch(rank(mostly(TRAINER + lib("transformers/trainer.py:_save_checkpoint")))),
            "host", 36, "saves checkpoints", "save_steps",
        ),
        (stretch(rank(mostly(own(21) + DYNAMO))), "host", 21, "compiles again and again", "dynamic=True"),
        (stretch(rank(mostly(XLA, [TRACING]))), "host", 31, "compiles again and again", "jax.jit"),
        (stretch(rank(mostly(BY_HAND))), "host", 5, "other work on the CPU", "out of the step"),
        (stretch(rank([PLOT, PLOT, PLOT, ITEM, ITEM, BY_HAND, BY_HAND, FORWARD, *STEP])), "host", 34, "60%", "figures"),
        (stretch(rank(mostly(own(39) + lib("numpy/_core/fromnumeric.py:sort")))), "host", 39, "other work", "out of"),
        (stretch(rank(mostly(SLEEP))), "host", 33, "sleeps", "out of the loop"),
        (stretch(rank(mostly(own(70, "gc.collect()")))), "host", 70, "other work", "take gc.collect()"),
        (stretch(rank(mostly(own(71, "found = gc.get_objects()")))), "host", 71, "other work", "take that work"),
        (stretch(rank(mostly(own(72) + lib("torch/cuda/memory.py:empty_cache")))), "host", 72, "syncs", "empty_cache"),
        (stretch(rank(mostly(FORWARD + lib("torch/fx/traceback.py:format_stack")))), "host", 21, "other", "anomaly"),
    ],
)  # fmt: skip
def test_a_wait_has_its_line_and_its_cure(seen, kind, line, says, fix):
    warning = cured(told(seen))
    assert (warning.id, warning.where.line, warning.where.gpu_index) == (f"slow.{kind}", line, 0)
    assert says in warning.summary and fix in warning.fix[0].text


IN_EVALUATE = own(40, "evaluate(model)") + own(41, "for x in loader:", "evaluate")
SERVER = own(42, "server.serve_forever()") + lib("../socketserver.py:serve_forever", "../selectors.py:select")
ONE_SAVE = own(43, "save_checkpoint(model)")
HEALTHY = {
    "a loader that works ahead of a busy GPU": stretch(rank(mostly(LOADING)), busy=0.9),
    "a short wait for data": stretch(rank([LOADING, *STEP, *STEP]), busy=0.5),
    "a sync that waits for the GPU": stretch(rank([ITEM, ITEM, ITEM, *STEP]), busy=0.55),
    "a little of everything": stretch(rank([PLOT, ITEM, ITEM, BY_HAND, LOADING, FORWARD, *STEP * 2]), busy=0.3),
    "a small model": stretch(rank(STEP)),
    "a small jitted step": stretch(rank([JITTED]), printed=2),
    "imports": stretch(rank([IMPORTING])),
    "a pass over the data before the first step": stretch(rank([LOADING]), busy=0),
    "filling a cache on the GPU": stretch(rank([own(2, "", "build_cache") + lib("PIL/Image.py:open")])),
    "an evaluation": stretch(rank(mostly(IN_EVALUATE + NEXT + FETCH, [IN_EVALUATE + MODULE]))),
    "an evaluation in the loop": stretch(rank(mostly(own(44, "for x, y in val_loader:") + NEXT + FETCH, [FORWARD]))),
    "Trainer's evaluation": stretch(rank([TRAINER + lib("transformers/trainer.py:evaluate") + NEXT + FETCH])),
    "one checkpoint": stretch(rank([SAVE])),
    "one checkpoint of many files": stretch(
        rank([ONE_SAVE + own(3, "", "save_checkpoint") + SAVE[1:], ONE_SAVE + own(4, "np.copy(x)", "save_checkpoint")])
    ),
    "a first compile, layer by layer": stretch(rank(mostly(FORWARD + DYNAMO, [FORWARD]))),
    "JAX's first compile": stretch(rank([*[TRACING] * 75, *[XLA] * 75])),
    "a server with few requests": stretch(rank([SERVER], cpu=0.02, threads=[mostly(QUEUE, [FORWARD])]), busy=0.02),
    "a loop that polls": stretch(rank(mostly(SLEEP, [FORWARD]), cpu=0.02), printed=2),
    "a worker that waits for requests": stretch(rank(mostly(QUEUE, [FORWARD]), cpu=0.05)),
    "no stacks, and no busy workers": stretch(rank(None, workers=[(0.2, 0)] * 2)),
    "a GPU that does not say how busy it is": stretch(rank(mostly(LOADING)), busy=None),
    "even ranks": stretch(rank(mostly(ALL_REDUCE), 0), rank(mostly(ALL_REDUCE), 1)),
    "one rank saves, once": stretch(rank([SAVE], 0), rank([ALL_REDUCE], 1)),
    "one rank evaluates": stretch(rank([IN_EVALUATE + MODULE], 0), rank([ALL_REDUCE], 1)),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_what_is_normal_gets_nothing(name):
    assert told(HEALTHY[name]) is None


def test_a_loop_in_another_thread_is_followed_if_the_main_one_only_joins_it():
    joining = own(45, "thread.join()") + lib("../threading.py:join", "../threading.py:_wait_for_tstate_lock")
    assert told(stretch(rank([joining], threads=[[SERVER[1:]], [LOADING]]))).where.line == 9


@pytest.mark.parametrize(
    ("source", "is_evaluation"),
    [
        ("loss.backward()\nwith torch.no_grad():\n    n = 0\n\n    for x in loader:", True),
        ("loss.backward()\n@torch.inference_mode()\n@timed\ndef score(\n    loader\n):\n    for x in loader:", True),
        ("import torch\nwith torch.no_grad():\n    for x in loader:", False),
        ("from engine import fit\nwith torch.no_grad():\n    for x in loader:", True),
        ("loss.backward()\nwith torch.no_grad():\n    ema()\nfor x in loader:", False),
        ("loss.backward()\n@torch.no_grad()\ndef ema(): pass\ndef train():\n    for x in loader:", False),
    ],
)
def test_a_pass_without_gradients_is_an_evaluation_in_a_job_that_trains(tmp_path, source, is_evaluation):
    (tmp_path / "engine.py").write_text("def fit(): loss.backward()\n")
    (tmp_path / "job.py").write_text(source + "\n")
    assert is_kept_from_training(Frame(str(tmp_path / "job.py"), source.count("\n") + 1, "f")) == is_evaluation


def test_a_part_of_a_step_without_gradients_is_no_evaluation():
    apart = frozenset(LOOP)
    assert told(stretch(rank(mostly(LOADING, [FORWARD])))._replace(kept_from_training=apart)) is None
    assert told(stretch(rank(mostly(LOADING)))._replace(kept_from_training=apart))


def test_a_young_jobs_pass_over_its_data_needs_a_sign_of_the_model():
    moments = mostly(LOADING, [own(46, "total += torch.mean(x)"), LOADING + MODULE])
    assert told(stretch(rank(moments)), is_young=True) is None
    assert told(stretch(rank(moments)), is_young=False).id == "slow.input"
    assert told(stretch(rank(moments), printed=1), is_young=True).id == "slow.input"
    assert told(stretch(rank([*[LOADING] * 99, FORWARD])), is_young=True).id == "slow.input"


def test_both_stretches_must_show_it():
    assert told(stretch(rank(mostly(LOADING))), stretch(rank(STEP))) is None


def then_steps(calls, count, step=STEP):
    return [*[calls] * count, *step * 75]


def after_steps(calls, count, step=STEP):
    return [*step * ((150 - count) // 2), *[calls] * count]


@pytest.mark.parametrize("count", [60, 140])
def test_a_first_compile_is_no_habit_for_the_steps_that_follow_it(count):
    compiling = FORWARD + DYNAMO
    assert told(stretch(rank([compiling])), stretch(rank(then_steps(compiling, count)), printed=1)) is None


@pytest.mark.parametrize("calls", [SAVE, PLOT, BY_HAND])
def test_one_long_pause_between_steps_is_no_habit(calls):
    before, after = after_steps(calls, 100), then_steps(calls, 100)
    assert told(stretch(rank(before), printed=2), stretch(rank(after), printed=1)) is None
    assert told(stretch(rank(before), printed=2), stretch(rank(before), printed=1)).id == "slow.host"


def test_one_long_pause_of_a_rank_makes_no_straggler():
    def ranks(order):
        return stretch(rank(order(SAVE, 100), 0), rank(order(ALL_REDUCE, 100, [FORWARD, ALL_REDUCE]), 1), printed=2)

    assert told(ranks(after_steps), ranks(then_steps)) is None
    assert told(ranks(after_steps), ranks(after_steps)).id == "slow.straggler"


def test_an_evaluation_counts_once_it_is_most_of_a_long_job():
    assert told(HEALTHY["an evaluation"], evaluation_counts=True).id == "slow.input"


@pytest.mark.parametrize("others", [mostly(ALL_REDUCE), mostly(BACKWARD), mostly(ITEM)])
def test_a_straggler_is_named_wherever_the_others_wait(others):
    warning = cured(told(stretch(rank(others, 0), rank(mostly(LOADING), 1), rank(others, 2), busy=(1, 0.1, 1))))
    assert (warning.id, warning.where.rank, warning.where.gpu_index, warning.where.line) == ("slow.straggler", 1, 1, 9)
    assert warning.summary.startswith("2 other ranks wait for rank 1 9") and "num_workers=4" in warning.fix[0].text


def test_a_rank_with_more_of_the_model_to_run_is_a_straggler():
    warning = told(stretch(rank([*STEP * 9, ALL_REDUCE], 0), rank(mostly(ALL_REDUCE), 1), busy=(0.9, 0.1)))
    assert (warning.id, warning.where.rank) == ("slow.straggler", 0) and "runs the model" in warning.summary


def test_ranks_that_all_wait_for_data_have_no_straggler():
    assert told(stretch(rank(mostly(LOADING), 0), rank(mostly(LOADING), 1))).id == "slow.input"


@pytest.mark.parametrize(
    ("step", "others", "kind"),
    [([DDP, BACKWARD], (1, 1), "straggler"), ([DDP, BACKWARD], (0.1, 0.1), "input"), (STEP, (1, 1), "input")],
)
def test_a_task_is_a_straggler_if_it_shares_steps_with_others_whose_gpus_spin(step, others, kind):
    warning = told(stretch(rank(mostly(LOADING, step)), others=others), scene=SCENE._replace(rank=5))
    assert (warning.id, warning.where.rank) == (f"slow.{kind}", 5)


@pytest.mark.parametrize(
    ("given", "command"),
    [
        ("python train.py --workers 0 --lr 1", "python train.py --workers 15 --lr 1"),
        ("python train.py data.num_workers=0", "python train.py data.num_workers=15"),
        ("python train.py", None),
    ],
)
def test_the_command_gets_more_workers_only_by_a_flag_that_it_has(given, command):
    assert cured(told(stretch(rank(mostly(LOADING)))), *given.split()).fix[0].command == command


def test_slurm_is_asked_for_cores():
    warning = told(stretch(rank(mostly(AWAITING), workers=[(0.5, 0.5)] * 4), cores=2))
    assert "--cpus-per-task" in cured(warning, scheduler="slurm").fix[0].text


def unused(seen, grant="reserved", given=1, used=(), idle=(), seconds=30):
    found = without_work(range(given), grant, used, used, idle)
    waste = found and as_a_waste(found._replace(seconds=seconds), drivers_of([seen]))
    return waste and cured(unused_warning(waste, SCENE))


ON_NO_GPU = stretch(rank(mostly(own(22) + AUTOGRAD)), busy=None)
NUMBERS = stretch(rank([own(50, "grid = np.roll(grid, 1)")]), busy=None)
PREPARING = stretch(rank([own(51, "", "prepare_corpus") + lib("numpy/_core/fromnumeric.py:sort")]), busy=None)


def test_a_model_on_the_cpu():
    for warning in (unused(ON_NO_GPU), unused(ON_NO_GPU, "chosen")):
        assert (warning.id, warning.where.line, warning.fix[0].command) == ("slow.gpu_unused", 22, "gpuwhy check")
    held = unused(stretch(rank(STEP), busy=0), None, used=[0], idle=[0])
    assert "its model runs on the CPU" in held.summary and '.to("cuda")' in held.fix[0].text


def test_other_work_counts_only_on_a_gpu_that_is_kept_from_others():
    assert unused(NUMBERS, "allocated").where.line == 50
    assert not unused(NUMBERS, "chosen") and not unused(ON_NO_GPU, None)
    assert not unused(stretch(rank([own(50, "x = torch.randn(n)")]), busy=0), used=[0], idle=[0])


def test_a_start_up_has_ten_minutes():
    assert not unused(PREPARING) and not unused(stretch(rank([IMPORTING]), busy=None))
    assert unused(PREPARING, seconds=600)
    blind = stretch(rank(None), busy=None)
    assert not unused(blind) and unused(blind, seconds=120) and unused(blind._replace(steps_printed=1))


@pytest.mark.parametrize(("used", "idle"), [([0], []), ([0, 1, 2, 3], [1, 2, 3])])
def test_one_of_four(used, idle):
    warning = unused(stretch(rank(STEP), busy=0.9), given=4, used=used, idle=idle)
    assert "uses 1 of the 4 GPUs reserved" in warning.summary and "--nproc_per_node 4" in warning.fix[0].text
    assert not unused(stretch(rank(STEP), busy=0.9), "chosen", given=4, used=used, idle=idle)


@pytest.mark.parametrize(
    ("variables", "grant"),
    [
        ("SLURM_JOB_ID=7 CUDA_VISIBLE_DEVICES=0,1", "allocated"),
        ("SLURM_JOB_ID=7 SLURM_JOB_GPUS=2,3", "allocated"),
        ("SLURM_JOB_ID=7 SLURM_JOB_GPUS=2", None),
        ("SLURM_JOB_ID=7", None),
        ("KUBERNETES_SERVICE_HOST=h NVIDIA_VISIBLE_DEVICES=GPU-1,GPU-2", "allocated"),
        ("KUBERNETES_SERVICE_HOST=h NVIDIA_VISIBLE_DEVICES=all", None),
        ("CUDA_VISIBLE_DEVICES=0,1", "chosen"),
    ],
)
def test_how_a_job_came_by_two_visible_gpus(variables, grant):
    assert grant_of(dict(each.split("=") for each in variables.split()), 2) == grant
