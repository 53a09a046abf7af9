"""sacct's output, and HTCondor's event log."""

import pytest
from support.job_trees import FINISHED, OUT_OF_MEMORY, WORK, raised, reports, rows, survey, write

import gpuwhy

COLUMNS = ("JobID", "JobName", "User", "State", "ExitCode", "Start", "Elapsed", "NodeList", "AllocTRES")
WIDTHS = (12, 10, 9, 10, 8, 19, 10, 15, 40)
START = "2025-03-03T12:00:00"
TABLE = (
    ("101", "my train", "u01", "COMPLETED", "0:0", START, "01:00:00", "gpu001", "cpu=8,gres/gpu=2"),
    ("101.batch", "batch", "", "COMPLETED", "0:0", START, "01:00:00", "gpu001", "cpu=8,gres/gpu=2"),
    ("102", "train", "u02", "TIMEOUT", "0:0", START, "1-00:00:00", "gpu[001-002]", "gres/gpu:a100=8,gres/gpu=8"),
    ("102.batch", "batch", "", "CANCELLED", "0:15", START, "1-00:00:00", "gpu001", ""),
    ("103_2", "train", "u03", "OUT_OF_MEMORY", "0:125", START, "00:30:00", "gpu003", "gres/gpu:a100=2"),
    ("104", "train", "u04", "FAILED", "1:0", START, "00:30:00", "gpu003", "cpu=8,mem=4G"),
    ("105", "train", "u05", "CANCELLED by 1005", "0:0", "None", "00:00:00", "None assigned", ""),
    ("106_[1-9]", "train", "u06", "PENDING", "0:0", "Unknown", "00:00:00", "None assigned", ""),
    ("107", "train", "u07", "RUNNING", "0:0", START, "00:30:00", "gpu004", "gres/gpu=1"),
    ("108", "train", "u08", "NODE_FAIL", "1:0", START, "00:30:00", "gpu005", "gres/gpu=1"),
)


def parsable(delimiter="|", end="\n", quote=""):
    return "".join(delimiter.join(f"{quote}{cell}{quote}" for cell in row) + end for row in (COLUMNS, *TABLE))


def aligned():
    def cut(cell, width):
        return cell if len(cell) <= width else cell[: width - 1] + "+"

    lines = (COLUMNS, ["-" * width for width in WIDTHS], *TABLE)
    return "".join(
        " ".join(cut(*cell).rjust(cell[1]) for cell in zip(row, WIDTHS, strict=True)) + " \n" for row in lines
    )


FORMS = {
    "sacct.txt": aligned(),
    "pasted.txt": f"$ sacct -a -o {','.join(COLUMNS)}\n{aligned()}$ \n",
    "accounting.psv": parsable(),
    "sacct.out": parsable(end="|\n"),
    "march": parsable(end="\r\n"),
    "jobs.csv": "\ufeff" + parsable(",", quote='"'),
    "jobs.tsv": parsable("\t").encode("utf-16"),
    "semicolons.csv": "Jobs of March;;\n;;\n" + parsable(";"),
    "retitled.csv": parsable(",", "\r", '"').replace("JobID", "Job ID").replace('"104"', '"104.0"'),
    "twice.txt": parsable() + parsable(),
}


@pytest.mark.parametrize("name", FORMS)
def test_sacct_in_each_form_gives_the_same_jobs(tmp_path, name):
    logs = {"slurm-101.out": WORK, "slurm-102.out": WORK, "t_103_2.out": WORK, "slurm-104.out": raised(OUT_OF_MEMORY)}
    found = survey(write(tmp_path, {name: FORMS[name], **logs}))
    assert {
        job.name: (job.labels.user, job.labels.nodes, job.report.outcome, job.cause, job.gpu_hours)
        for job in found.jobs
    } == {
        "101": ("u01", ("gpu001",), "finished", None, 2),
        "102": ("u02", ("gpu001", "gpu002"), "failed", "host.time_limit", 192),
        "103_2": ("u03", ("gpu003",), "failed", "host.memory", 1),
        "104": ("u04", ("gpu003",), "failed", "memory.exhausted", 0),
        "107": ("u07", ("gpu004",), "unknown", None, 0.5),
        "108": ("u08", ("gpu005",), "failed", "host.killed", 0.5),
    }
    assert not found.notes


def test_the_row_is_quoted_at_its_line(tmp_path):
    error = reports(write(tmp_path, {"sacct.txt": parsable()}))["102"]["error"]
    assert (error["source"], error["line"], error["text"]) == (str(tmp_path / "sacct.txt"), 4, "|".join(TABLE[2]))


def test_a_scripts_success_does_not_clear_a_crash_and_a_failure_needs_no_words(tmp_path):
    write(tmp_path, {"sacct.txt": parsable(), "slurm-101.out": raised("KeyError: 1"), "slurm-104.out": WORK})
    found = rows(tmp_path)
    assert [(found[job]["outcome"], found[job]["cause"]) for job in ("101", "104")] == [
        ("failed", "not_gpu"),
        ("failed", ""),
    ]


def test_an_array_task_is_found_by_its_own_number_and_a_name_may_hold_a_bar(tmp_path):
    books = "JobID|JobIDRaw|JobName|User|State\n4711_2|4713|a|b|u01|COMPLETED\n"
    [row] = rows(write(tmp_path, {"sacct.txt": books, "slurm-4713.out": WORK})).values()
    assert (row["job"], row["user"], row["outcome"]) == ("4711_2", "u01", "finished")


@pytest.mark.parametrize(
    ("books", "note"),
    [
        ("4711|train|u01|FAILED|1:0\n", "it has no heading"),
        ("JobID NodeList\n----- --------\n4711  gpu[001+\n", "NodeList that sacct cut short"),
        ("JobID|State|Start\n4711|FAILED|03/04/2025 12:00\n", "not year-month-day"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, books, note):
    [said] = survey(write(tmp_path, {"sacct.txt": books, "slurm-4711.out": WORK})).notes
    assert note in said


def test_a_job_that_prints_sacct_is_still_a_job(tmp_path):
    assert list(rows(write(tmp_path, {"report_4711.out": parsable(), "b.log": FINISHED + parsable()}))) == ["b", "4711"]


def events(job, node, *ending):
    return "\n".join(
        [
            f"000 ({job}.000) 2025-03-03 11:00:00 Job submitted from host: <10.0.0.1:9618?alias=submit.example>",
            "...",
            f"001 ({job}.000) 2025-03-03 12:00:00 Job executing on host: <10.0.0.2:9618?alias={node}.example&noUDP>",
            "...",
            ending[0].format(f"({job}.000) 2025-03-03 14:00:00"),
            *ending[1:],
            "...\n",
        ]
    )


def test_condors_log_tells_of_each_job_of_a_cluster(tmp_path):
    ended = "005 {} Job terminated."
    log = events("4711.000", "e1", ended, "\t(1) Normal termination (return value 0)", '\t   GPUs :   2   2 "GPU-1"')
    log += events("4711.001", "e2", ended, "\t(1) Normal termination (return value 1)")
    log += events("4711.002", "e3", "012 {} Job was held.", "\tJob has gone over cgroup memory limit of 2048 megabytes")
    outputs = {f"job_4711_{process}.out": WORK for process in range(3)}
    found = survey(write(tmp_path, {"job_4711.log": log, **outputs, "job_4711_1.err": raised(OUT_OF_MEMORY)}))
    assert [(job.name, job.labels.nodes, job.report.outcome, job.cause, job.gpu_hours) for job in found.jobs] == [
        ("4711.0", ("e1",), "finished", None, 4),
        ("4711.1", ("e2",), "failed", "memory.exhausted", 2),
        ("4711.2", ("e3",), "failed", "host.memory", 2),
    ]


def test_condors_log_goes_with_the_files_that_are_named_like_it(tmp_path):
    log = events("062.000", "e1", "005 {} Job terminated.", "\t(0) Abnormal termination (signal 11)")
    [row] = rows(write(tmp_path, {"simple.log": log, "simple.out": WORK, "simple.err": ""})).values()
    assert (row["job"], row["node"], row["outcome"]) == ("62.0", "e1", "failed")


@pytest.mark.parametrize(("after", "outcome"), [(FINISHED, "finished"), (raised("KeyError: 1"), "failed")])
def test_a_job_that_was_requeued_is_judged_by_its_last_attempt(tmp_path, after, outcome):
    stop = "slurmstepd: error: *** JOB 50 ON n1 CANCELLED AT 2025-03-03T01:00:00 DUE TO PREEMPTION ***\n"
    books = "JobID|State|NodeList\n50|PREEMPTED|n1\n50|COMPLETED|n2\n"
    row = rows(write(tmp_path, {"sacct.txt": books, "slurm-50.out": WORK + stop + after}))["50"]
    assert (row["node"], row["outcome"]) == ("n2", outcome)


def test_two_clusters_may_use_one_id(tmp_path):
    for name, user, log in (("east", "u01", FINISHED), ("west", "u02", raised("KeyError: 1"))):
        write(tmp_path / name, {"sacct.txt": f"JobID|User|NodeList\n5000|{user}|{name}1\n", f"{name}_5000.out": log})
    found = [(job.labels.user, job.labels.nodes, job.report.outcome) for job in survey(tmp_path).jobs]
    assert found == [("u01", ("east1",), "finished"), ("u02", ("west1",), "failed")]


@pytest.mark.parametrize("is_completed_later", [True, False])
def test_one_log_may_show_that_a_requeued_job_completed(is_completed_later):
    stop = "slurmstepd: error: *** JOB 50 ON n1 CANCELLED AT 2025-03-03T01:00:00 DUE TO JOB REQUEUE ***\n"
    summary = "Job ID: 50\nState: COMPLETED (exit code 0)\n"
    report = gpuwhy.explain(text=WORK + (stop + summary if is_completed_later else summary + WORK + stop))
    assert report.failed != is_completed_later
