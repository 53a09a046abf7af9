"""Which files are one job, and what is known of it."""

import gzip
import json
import os
import pickle
import shutil
from pathlib import Path

import pytest
from support.job_trees import FINISHED, OUT_OF_MEMORY, SACCT_HEADING, WORK, raised, rows, survey, write

BUG = raised("KeyError: 'lr'")
RECORDS = Path(__file__).parents[2] / "examples/records"


@pytest.mark.parametrize(
    ("output", "errors", "job"),
    [
        ("slurm-4711.out", "slurm-4711.err", "4711"),
        ("slurm-7.out", "slurm-7.err", "7"),
        ("slurm-4711_12.out", "slurm-4711_12.err", "4711_12"),
        ("slurm-4711_4294967294.out", "slurm-4711_4294967294.err", "4711"),
        ("slurm-4711.out", "train-4711.err", "4711"),
        ("gpt2_lr0.1_4711.out", "gpt2_lr0.1_4711.err", "4711"),
        ("run_20250301_120000_471100.out", "run_20250301_120000_471100.err", "471100"),
        ("out/train.4711.log", "err/train.4711.log", "4711"),
        ("slurm_out/4711.out", "slurm_err/4711.err", "4711"),
        ("output_47110.txt", "error_47110.txt", "47110"),
        ("train.out.4711", "train.err.4711", "4711"),
        ("471100/stdout", "471100/stderr", "471100"),
        ("train.sh.o4711", "train.sh.e4711", "4711"),
        ("train.o4711-3", "train.e4711-3", "4711_3"),
        ("4711[3].pbs01.OU", "4711[3].pbs01.ER", "4711_3"),
        ("lsf.o4711", "lsf.e4711", "4711"),
        ("job.4711.2.out", "job.4711.2.err", "4711.2"),
        ("4711_2_0_log.out", "4711_2_1_log.err", "4711_2"),
        ("train.out", "train.err", "train"),
        ("try/rank0.log", "try/rank1.log", "try"),
        ("log/workerlog.0", "log/workerlog.1", None),
    ],
)
def test_a_jobs_files_are_paired(tmp_path, output, errors, job):
    [row] = rows(write(tmp_path, {output: WORK, errors: BUG})).values()
    assert (row["job"], row["outcome"], row["error"]) == (job or tmp_path.name, "failed", "KeyError: 'lr'")


@pytest.mark.parametrize(
    "names",
    [
        ("slurm-4711_1.out", "slurm-4711_2.out"),
        ("train_seed_12345.out", "eval_seed_12345.out"),
        ("a_50000.log", "b_50000.log"),
        ("train_20250301.out", "eval_20250301.err"),
        ("one/train.log", "two/train.log"),
        ("one/slurm-4711.out", "two/slurm-4711.out"),
        ("task_1.out", "task_2.out"),
        ("2025/train.log", "2025/eval.log"),
    ],
)
def test_look_alikes_are_jobs_of_their_own(tmp_path, names):
    found = survey(write(tmp_path, dict(zip(names, (FINISHED, BUG), strict=True))))
    assert sorted(job.report.outcome for job in found.jobs) == ["failed", "finished"]


def test_what_is_no_log_is_no_job_and_no_complaint(tmp_path):
    others = ("train.py", "requirements.txt", "results.csv", "model.pt", "README", ".git/x.log", "venv/pip.log")
    write(tmp_path, {"slurm-1.out": FINISHED, "slurm-1.err": "", "slurm-2.out": "", "venv/pyvenv.cfg": ""})
    write(tmp_path, dict.fromkeys(others, BUG))
    (tmp_path / "a.out").write_bytes(b"\x7fELF" + bytes(99))
    os.mkfifo(tmp_path / "pipe.log")
    (tmp_path / "latest.out").symlink_to("slurm-1.out")
    (tmp_path / "round").symlink_to(".")
    found = survey(tmp_path, tmp_path)
    assert [(job.name, job.report.outcome) for job in found.jobs] == [("1", "finished"), ("2", "unknown")]
    assert not found.notes


def test_a_file_that_cannot_be_read_is_named_once_and_costs_no_other(tmp_path):
    found = survey(write(tmp_path, {"a.out": bytes(range(256)) * 9, "b.out": bytes(range(256)) * 9, "c.out": BUG}))
    assert [job.report.outcome for job in found.jobs] == ["unknown", "unknown", "failed"]
    assert found.notes == [f"not read: {tmp_path}/a.out: it is binary, not a log; nor 1 more"]


@pytest.mark.parametrize(
    ("line", "node"),
    [
        ("Running on gpu017", "gpu017"),
        ("Running on node: gpu017.cluster.example", "gpu017"),
        ("Job 4711 started on gpu017 at Mon Mar  3 12:00:00 CET 2025", "gpu017"),
        ("host    : gpu017", "gpu017"),
        ("[2025-03-03 12:00:00] job=4711 user=u01 node=gpu017 gpus=4", "gpu017"),
        ("SLURM_JOB_NODELIST=gpu[017-018]", "gpu017 gpu018"),
        ("Starting job on gpu017", "gpu017"),
        ("Linux gpu017 5.15.0-101-generic #111 SMP x86_64 GNU/Linux", "gpu017"),
        ("Hostname: bigbox", "bigbox"),
        ("gpu017", "gpu017"),
        ("gpu017:411:502 [3] NCCL INFO Using network IB", "gpu017"),
        ("slurmstepd: error: *** JOB 4711 ON gpu017 CANCELLED AT 2025-03-03T12:00:00 ***", "gpu017"),
        ("srun: error: gpu017: task 0: Exited with exit code 1", "gpu017"),
        ("Job was executed on host(s) <4*n-62-18-9>, in queue <a>, as user <u01> in cluster <c> at Sat", "n-62-18-9"),
        ("    exec_host = gpu017/0*4", "gpu017"),
        ("Running on cuda:0", ""),
        ("Running on A100", ""),
        ("Running on http://box1:8000", ""),
        ("Nodes: 1", ""),
        ("SLURM_SUBMIT_HOST=login1", ""),
        ("Submit host: login1", ""),
        ("host: localhost", ""),
        ("resnet50", ""),
        ("Node: $(reboot)", ""),
    ],
)
@pytest.mark.parametrize("save", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-16")])
def test_the_node_is_read_as_scripts_print_it(tmp_path, line, node, save):
    assert rows(write(tmp_path, {"slurm-4711.out": save(f"{line}\n{WORK}")}))["4711"]["node"] == node


def test_a_packed_log_and_a_node_in_its_name(tmp_path):
    row = rows(write(tmp_path, {"slurm-4711-gpu017.out.gz": gzip.compress(BUG.encode())}))["4711"]
    assert (row["node"], row["outcome"]) == ("gpu017", "failed")


@pytest.mark.parametrize(
    ("folders", "users"),
    [(("u01", "u02", "u03"), ["u01", "u02", "u03"]), (("exp1", "exp2", "exp3"), [""] * 3), (("a/home/u01",), ["u01"])],
)
def test_a_folder_is_a_users_only_where_it_looks_so(tmp_path, folders, users):
    write(tmp_path, {f"{folder}/slurm-{number}.out": WORK for number, folder in enumerate(folders)})
    assert [row["user"] for row in rows(tmp_path).values()] == users


@pytest.mark.parametrize(
    ("text", "hours"),
    [
        (f"Mon Mar  3 12:00:00 CET 2025\nCUDA_VISIBLE_DEVICES=0,1\n{WORK * 90}2025-03-03 15:00:00,123 step 9\n", 6),
        (f"{WORK}Job Wall-clock time: 1-02:00:00\n", 26),
        (f"{WORK}Resource usage summary:\n\n    Run time :      7200 sec.\n", 2),
        (f"{WORK}resources_used.walltime = 00:30:00\nResource_List.ngpus=4\n", 2),
        (WORK, None),
    ],
)
def test_gpu_hours_from_a_log_alone(tmp_path, text, hours):
    assert survey(write(tmp_path, {"slurm-1.out": text})).jobs[0].gpu_hours == hours


def wandb_run(name, output, job=None):
    noted = {"host": "gpu003", "username": "u01", "program": "/code/train.py", "startedAt": "2025-03-03T12:00:00.1Z"}
    noted |= {"slurm": {"job_id": job}} if job else {}
    files = f"wandb/run-20250303_120000-{name}/files"
    return {f"{files}/wandb-metadata.json": json.dumps(noted), f"{files}/output.log": output, "wandb/debug.log": BUG}


def test_a_wandb_run_is_a_job_unless_it_is_part_of_a_schedulers(tmp_path):
    write(tmp_path, wandb_run("alone", BUG) | wandb_run("inside", BUG, "4711") | {"train_4711.out": WORK})
    write(tmp_path, wandb_run("first", BUG, "4712") | wandb_run("second", FINISHED, "4712"))
    assert {job: (row["outcome"], row["node"], row["user"]) for job, row in rows(tmp_path).items()} == {
        "run-20250303_120000-alone": ("failed", "gpu003", "u01"),
        "4711": ("failed", "gpu003", "u01"),
        "4712/run-20250303_120000-first": ("failed", "gpu003", "u01"),
        "4712/run-20250303_120000-second": ("finished", "gpu003", "u01"),
    }


@pytest.mark.parametrize("noted", ["", "[1]", '{"host": 3, "slurm": []}', '{"startedAt": "0-0T99"}', "[" * 9999])
def test_damaged_metadata_costs_only_the_labels(tmp_path, noted):
    files = {name: noted if name.endswith("json") else text for name, text in wandb_run("a", BUG).items()}
    assert [row["outcome"] for row in rows(write(tmp_path, files)).values()] == ["failed"]


def test_hydras_runs_take_their_settings_and_submitits_logs(tmp_path):
    sweep = tmp_path / "multirun/2025-03-03/12-00-00"
    launcher = "hydra:\n  launcher:\n    _target_: hydra_submitit_launcher.submitit_launcher.SlurmLauncher\n"
    for task in range(12):
        batch = (32, 64, 256)[task % 3]
        job = f"4711_{task}"
        files = {
            f"{task}/.hydra/hydra.yaml": f"{launcher}  job:\n    name: train\n    id: '{job}'\n    num: {task}\n",
            f"{task}/.hydra/overrides.yaml": f"- data.batch_size={batch}\n- +lr=0.{task // 3 + 1}\n",
            f"{task}/train.log": WORK,
            f".submitit/{job}/{job}_0_log.out": f"JobEnvironment(job_id={job}, hostname=gpu001, node=0)\n",
            f".submitit/{job}/{job}_0_log.err": raised(OUT_OF_MEMORY) if batch == 256 else "",
        }
        write(sweep, files)
    found = survey(tmp_path)
    assert {(job.name[:5], job.labels.nodes) for job in found.jobs} == {("4711_", ("gpu001",))}
    assert len(found.jobs) == 12
    assert [pattern.summary for pattern in found.patterns] == [
        "4 of 4 jobs with data.batch_size=256 failed with memory.exhausted, against 0 of 8 others in their sweep"
    ]


def test_each_record_is_a_job_and_a_launchs_tasks_are_one(tmp_path):
    shutil.copytree(RECORDS / "neighbour_fills_the_card", tmp_path / "alone")
    for rank in range(2):
        task = shutil.copytree(RECORDS / "job_fills_the_card", tmp_path / f"task{rank}")
        record = json.loads((task / "record.json").read_text())
        record["task"] = {"launcher": "slurm", "launch": "71.0", "rank": rank, "world_size": 2}
        record["host"]["name"], record["variables"]["SLURM_JOB_ID"] = f"n{rank}", "71"
        (task / "record.json").write_text(json.dumps(record))
    found = rows(tmp_path)
    assert {job: row["cause"] for job, row in found.items()} == {"alone": "memory.taken", "71": "memory.exhausted"}
    assert found["71"]["node"] == "n0 n1"


def test_the_books_settle_what_a_name_leaves_open(tmp_path):
    row = "4711|train|u01|COMPLETED|0:0|2025-03-03T12:00:00|01:00:00|n[1-2]|"
    write(tmp_path, {"t_4711_0.out": FINISHED, "t_4711_1.out": FINISHED, "sacct.txt": f"{SACCT_HEADING}\n{row}\n"})
    assert list(rows(tmp_path)) == ["4711"]  # the second number was a task's, and not an array's


@pytest.mark.parametrize(("status", "cause"), [(2, "memory.exhausted"), (1, "")], ids=["failed", "returned one"])
def test_the_exception_that_hydra_kept_from_submitits_log(tmp_path, status, cause):
    result = pickle.dumps({"_return_value": RuntimeError(OUT_OF_MEMORY.partition(": ")[2])}, protocol=5)
    before = b"\x8c\x06status\x94h\x01\x8c\tJobStatus\x94\x93\x94K%c\x85\x94R\x94" % status
    write(tmp_path, {"71_0_result.pkl": before + result[result.index(b"\x8c\r_return_value") :]})
    assert (
        rows(write(tmp_path, {"71_0_log.out": "submitit INFO - Job completed successfully\n"}))["71"]["cause"] == cause
    )
