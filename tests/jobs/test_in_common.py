"""What failures have in common, and the look-alikes that must stay silent."""

from fractions import Fraction
from math import comb

import pytest
from support.job_trees import GPU_FAULTS, ILLEGAL, OUT_OF_MEMORY, WORK, Cluster, raised, survey, with_a_bad_node, write

from gpuwhy.jobs.chance import of_at_least


def subjects(found):
    return [(pattern.about, pattern.subject) for pattern in found.patterns]


@pytest.mark.parametrize("source", ["sacct", "the logs"])
def test_a_bad_node_is_named_and_changes_its_jobs_verdicts(tmp_path, source):
    cluster = with_a_bad_node(tmp_path, lambda node: f"SLURMD_NODENAME={node}\n" * (source != "sacct"))
    found = survey(cluster.with_sacct() if source == "sacct" else tmp_path)
    [pattern] = found.patterns
    assert pattern.summary.startswith("14 of 16 jobs on gpu017 had a GPU fault, against ")
    assert pattern.step.text.startswith("drain gpu017")
    assert "NodeName=gpu017" in pattern.step.command
    for job in (found.jobs[place] for place in pattern.jobs):
        first = job.report.findings[0]
        assert (first.cause, first.action, first.where.host) == ("hardware.fault", "exclude_node", "gpu017")
        assert first.confidence == ("certain" if "ECC" in job.report.error.text else "likely")
        assert "--exclude=gpu017" in first.fix[0].text
        assert pattern.summary in [each.text for each in first.evidence]
    elsewhere = [job for job in found.jobs if job.labels.nodes != ("gpu017",) and job.machine_cause]
    assert {job.cause for job in elsewhere} == {"code.illegal_access"}


def test_a_jobs_own_error_on_a_bad_node_stays_its_own(tmp_path):
    cluster = with_a_bad_node(tmp_path)
    own = [cluster.run("u59", "gpu017", error) for error in (OUT_OF_MEMORY, "KeyError: 'lr'")]
    jobs = {job.name: job for job in survey(cluster.with_sacct()).jobs}
    assert [jobs[job].report.findings[0][::7] for job in own] == [("memory.exhausted", "fix"), ("not_gpu", "fix")]


@pytest.mark.parametrize("seed", range(6))
def test_failures_that_fall_at_random_have_nothing_in_common(tmp_path, seed):
    cluster = Cluster(tmp_path, seed)
    cluster.run_usual(200, lambda _: f"torch 2.{cluster.chance.randrange(4, 8)}.1\n")
    assert not survey(cluster.with_sacct()).patterns


def test_a_busy_node_is_not_blamed_for_having_most_failures(tmp_path):
    cluster = Cluster(tmp_path)
    for turn in range(200):
        cluster.run(cluster.anyone(), "gpu017" if turn % 3 else cluster.anywhere(), None if turn % 11 else ILLEGAL)
    assert not survey(cluster.with_sacct()).patterns


@pytest.mark.parametrize("as_array", [True, False])
def test_one_users_bug_that_lands_on_one_node_does_not_blame_it(tmp_path, as_array):
    cluster = Cluster(tmp_path)
    cluster.run_usual(100)
    for turn in range(14):
        cluster.run("u99", "gpu017", ILLEGAL, job=f"600000_{turn}" if as_array else None)
    for turn in range(10):  # once it is mended
        cluster.run("u99", cluster.anywhere(), job=str(700_000 + turn))
    found = survey(cluster.with_sacct())
    assert not found.patterns
    assert "hardware.fault" not in {job.cause for job in found.jobs}


def test_one_users_work_that_passes_elsewhere_raises_a_doubt_and_no_more(tmp_path):
    cluster = Cluster(tmp_path)
    for turn in range(60):
        cluster.run("u01", *(("gpu017", ILLEGAL) if turn % 7 == 3 else (cluster.anywhere(),)))
    found = survey(cluster.with_sacct())
    [pattern] = found.patterns
    assert pattern.step.text.startswith("test gpu017")
    assert ("hardware.fault", "likely") not in {job.report.findings[0][:2] for job in found.jobs if job.cause}


def test_the_other_nodes_of_a_bad_nodes_jobs_are_not_blamed(tmp_path):
    cluster = Cluster(tmp_path)
    for turn in range(12):
        cluster.run_usual(12)
        cluster.run(f"u{turn:02}", f"gpu[017,{'018' if turn % 3 else '002'}]", ILLEGAL)
        cluster.run(cluster.anyone(), "gpu018" if turn % 4 == 0 else "gpu001")
    assert subjects(survey(cluster.with_sacct())) == [("node", "gpu017")]


def test_two_bad_nodes_get_a_step_each(tmp_path):
    cluster = Cluster(tmp_path)
    for turn in range(8):
        cluster.run_usual(15)
        cluster.run(f"u{turn:02}", "gpu017", GPU_FAULTS[turn % 3])
        cluster.run(f"u{turn:02}", "gpu020", "OSError: [Errno 28] No space left on device")
    steps = {pattern.subject: pattern.step.text for pattern in survey(cluster.with_sacct()).patterns}
    assert steps.keys() == {"gpu017", "gpu020"}
    assert "local disks" in steps["gpu020"]


@pytest.mark.parametrize("variable", ["SLURM_JOB_GPUS", "CUDA_VISIBLE_DEVICES"])
def test_one_bad_gpu_of_a_node(tmp_path, variable):
    cluster = Cluster(tmp_path)
    for turn in range(240):
        node, gpu = f"gpu{turn % 5 + 15:03}", turn // 5 % 8
        error = ILLEGAL if (node, gpu) == ("gpu017", 3) else None
        cluster.run(cluster.anyone(), node, error, opening=f"{variable}={gpu}\n")
    assert subjects(survey(cluster.with_sacct())) == [("gpu", "GPU 3 of gpu017")]


@pytest.mark.parametrize(("last", "words"), [(130, "between 2025-03-03 16:50 and 2025-03-03 21:40"), (200, "since 20")])
def test_a_start_time(tmp_path, last, words):
    cluster = Cluster(tmp_path)
    for turn in range(200):
        error = "OSError: [Errno 116] Stale file handle" if 100 <= turn < last else cluster.usual_error()
        cluster.run(cluster.anyone(), cluster.anywhere(), error)
    [pattern] = survey(cluster.with_sacct()).patterns
    assert words in pattern.summary
    assert len(pattern.jobs) == last - 100


def test_a_package_version(tmp_path):
    cluster = Cluster(tmp_path)
    for turn in range(150):
        version = ("2.4.1", "2.5.0", "2.6.0")[turn % 5 % 3]
        error = ILLEGAL if version == "2.6.0" and turn % 4 else cluster.usual_error()
        cluster.run(cluster.anyone(), cluster.anywhere(), error, opening=f"PyTorch version: {version}+cu124\n")
    found = survey(cluster.with_sacct())
    assert subjects(found) == [("version", "torch 2.6.0")]
    assert {found.jobs[place].cause for place in found.patterns[0].jobs} == {"stack.known_bug"}


@pytest.mark.parametrize(
    "opening",
    [
        "python train.py --lr {lr} --batch-size {batch}",
        "Namespace(lr={lr}, batch_size={batch})",
        "lr: {lr}\nbatch_size: {batch}",
    ],
)
def test_a_sweeps_setting_is_blamed_and_not_the_node_that_those_tasks_got(tmp_path, opening):
    cluster = Cluster(tmp_path)
    for task in range(24):
        batch = (16, 32, 64, 128, 256, 512)[task // 4]
        line = opening.format(lr=f"1e-{task % 4 + 2}", batch=batch) + "\n"
        cluster.run(
            "u01", f"gpu{task // 8:03}", OUT_OF_MEMORY if batch > 128 else None, opening=line, job=f"6000_{task}"
        )
    assert subjects(survey(cluster.with_sacct())) == [("setting", "batch_size>=256")]


def test_where_only_failures_name_their_node_it_says_what_is_missing(tmp_path):
    failure = raised(ILLEGAL) + "srun: error: gpu017: task 0: Exited with exit code 1\n"
    found = survey(write(tmp_path, {f"u{job}/slurm-{job}.out": WORK + failure * (job % 8 == 0) for job in range(48)}))
    assert not found.patterns
    assert found.notes[0].startswith("gpu017 had 6 of the 6 GPU faults that name a node")
    assert found.notes[1] == "the node is known for 6 of 48 jobs"
    assert found.next_step.command.startswith("sacct ")


def test_ordinary_errors_are_grouped_by_their_message_and_ranked_with_their_hours(tmp_path):
    cluster = Cluster(tmp_path)
    for turn in range(3):
        cluster.run("u01", "n1", f"FileNotFoundError: [Errno 2] No such file or directory: '/data/{turn}/a.bin'")
    for error in ("KeyError: 'lr'", "KeyError: 'lr'", "KeyError: 'depth'"):
        cluster.run("u02", "n1", error)
    assert [(loss.title, len(loss.jobs), loss.gpu_hours) for loss in survey(cluster.with_sacct()).losses] == [
        ("FileNotFoundError: [Errno 2] No such file or directory: '…'", 3, 9),
        ("KeyError: 'lr'", 2, 6),
        ("KeyError: 'depth'", 1, 3),
    ]


@pytest.mark.parametrize("counts", [(3, 3, 3, 6), (14, 16, 17, 200), (2, 50, 40, 100), (30, 400, 300, 10_000)])
def test_the_chance_is_that_of_counting_the_ways(counts):
    failed, jobs, all_failed, all_jobs = counts
    ways = sum(comb(all_failed, some) * comb(all_jobs - all_failed, jobs - some) for some in range(failed, jobs + 1))
    assert of_at_least(*counts) == pytest.approx(float(Fraction(ways, comb(all_jobs, jobs))), rel=1e-6)


@pytest.mark.parametrize(
    ("error", "cause", "step"),
    [
        ("RuntimeError: No CUDA GPUs are available", "stack.driver_broken", "compare its driver"),
        (OUT_OF_MEMORY, "memory.exhausted", "keep such jobs off gpu017"),
        ("FileNotFoundError: [Errno 2] No such file or directory: '/data/a'", "not_gpu", "mounts"),
    ],
)
def test_the_step_follows_from_how_a_nodes_jobs_fail(tmp_path, error, cause, step):
    cluster = Cluster(tmp_path)
    for turn in range(12):
        cluster.run_usual(10)
        cluster.run(f"u{turn:02}", "gpu017", error)
    found = survey(cluster.with_sacct())
    [pattern] = found.patterns
    assert step in pattern.step.text
    assert {found.jobs[place].cause for place in pattern.jobs} == {cause}


@pytest.mark.parametrize(
    ("state", "is_blamed"), [("CANCELLED by 1234", 0), ("TIMEOUT", 0), ("PREEMPTED", 0), ("NODE_FAIL", 1)]
)
def test_a_debug_queues_node_is_not_blamed_for_how_its_jobs_are_ended(tmp_path, state, is_blamed):
    cluster = Cluster(tmp_path)
    for turn in range(15):
        cluster.run_usual(8)
        cluster.rows.append(f"{7000 + turn}|t|u{turn:02}|{state}|0:0|Unknown|00:10:00|gpu017|")
    assert subjects(survey(cluster.with_sacct())) == [("node", "gpu017")] * is_blamed


def test_one_array_that_fails_on_one_node_alone_blames_it(tmp_path):
    cluster = Cluster(tmp_path)
    for task in range(120):
        cluster.run("u01", *(("gpu017", ILLEGAL) if task % 8 == 3 else (cluster.anywhere(),)), job=f"6000_{task}")
    assert {job.cause for job in survey(cluster.with_sacct()).jobs} == {None, "hardware.fault"}


def test_a_home_folder_in_the_tracebacks_does_not_part_failures_from_their_sweep(tmp_path):
    failure = raised(OUT_OF_MEMORY).replace("train.py", "/home/u01/train.py")
    logs = {f"slurm-60_{task}.out": f"batch_size: {task % 4}\n{WORK}" + failure * (task % 4 == 1) for task in range(32)}
    assert subjects(survey(write(tmp_path, logs))) == [("setting", "batch_size=1")]


def test_one_users_upgrade_that_breaks_every_run_is_a_thing_to_test(tmp_path):
    for run in range(30):
        files = {"requirements.txt": f"transformers=={'5.0.0' if run >= 20 else '4.57.1'}\n"}
        files["output.log"] = WORK + raised("TypeError: unexpected keyword argument 'tokenizer'") * (run >= 20)
        files["wandb-metadata.json"] = '{"program": "train.py", "username": "u01"}'
        write(tmp_path / f"run-20250303_1200{run:02}-abc/files", files)
    [pattern] = survey(tmp_path).patterns
    assert pattern.step.text.startswith("rerun one of these jobs without transformers 5.0.0")


@pytest.mark.parametrize(("name", "is_blamed"), [("slurm-9{:03}.out", True), ("slurm-9000_{}.out", False)])
def test_with_no_user_known_an_arrays_errors_are_one_persons_however_they_differ(tmp_path, name, is_blamed):
    logs = {f"slurm-{7000 + job}.out": f"Running on gpu{job % 12:03}\n{WORK}" for job in range(150)}
    logs |= {name.format(job): f"Running on gpu017\n{WORK}{raised(GPU_FAULTS[job % 3])}" for job in range(12)}
    assert subjects(survey(write(tmp_path, logs))) == [("node", "gpu017")] * is_blamed


OUTAGE = ("OSError: [Errno 116] Stale file handle", "ModuleNotFoundError: No module named 'yaml'")


@pytest.mark.parametrize(("second", "spells"), [(115, 1), (250, 2)], ids=["one outage", "two"])
def test_an_outage_that_changes_its_error_is_one_spell(tmp_path, second, spells):
    cluster = Cluster(tmp_path)
    for turn in range(300):
        errors = [error for error, first in zip(OUTAGE, (100, second), strict=True) if first <= turn < first + 15]
        cluster.run(cluster.anyone(), cluster.anywhere(), errors[0] if errors else cluster.usual_error())
    patterns = survey(cluster.with_sacct()).patterns
    assert [pattern.about for pattern in patterns] == ["time"] * spells
    assert sum(len(pattern.jobs) for pattern in patterns) >= 30


@pytest.mark.parametrize(
    ("opening", "nodes"),
    [
        ("Hostname:\ngpu-a7\n", ("gpu-a7",)),
        ("Running on node\r\n  r2n5.cluster\r\n", ("r2n5",)),
        ("Allocated nodes:\nkx[01-02]\n", ("kx01", "kx02")),
        ("Submit host:\nlogin3x\n", ()),
        ("Hostname:\nresnet50 was loaded\n", ()),
        ("Training on\ncifar10\n", ()),
    ],
)
def test_a_nodes_name_may_be_on_the_line_below_its_label(tmp_path, opening, nodes):
    [job] = survey(write(tmp_path, {"slurm-7.out": WORK + opening})).jobs
    assert job.labels.nodes == nodes
