"""What a record holds, and that nothing about it can harm the job."""

import os
import resource
import shlex
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from support.fake_nvml import CRASH, GIB, HANG, HOST_PID, MIB, NOT_SUPPORTED
from support.launching import command, job, last_record, records, run, running, until

from gpuwhy.model.facts import Holder, Library
from gpuwhy.record.run_facts import read_record


def holders(moment):
    facts = read_record(str(records()[-1]))
    return {fact.pid: fact for fact in facts if isinstance(fact, Holder) and fact.moment == moment}


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*"))


def test_a_record_is_private_and_holds_only_allowed_variables():
    secrets = dict.fromkeys(["HF_TOKEN", "VLLM_API_KEY", "TF_VAR_db", "NCCL_AUTH", "ANYTHING"], "hunter2")
    secrets["VLLM_SERVER"] = "https://me:hunter2@example.org"
    run(["true"], variables=secrets | {"NCCL_DEBUG": "INFO", "VLLM_MAX_TOKENS": "8"}, umask=0)
    (folder,) = records()
    assert {"NCCL_DEBUG", "VLLM_MAX_TOKENS"} <= last_record()["variables"].keys()
    for path in (folder.parent, folder, *folder.rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600)
        assert path.is_dir() or b"hunter2" not in path.read_bytes()


def test_side_logs_are_on_unless_the_user_has_set_their_own():
    seen = run(["env"], variables={"CUDNN_LOGLEVEL_DBG": "3", "CUBLASLT_LOG_FILE": "mine"}).stdout.splitlines()
    logging = {line for line in seen if line.startswith(("CUDA_LOG", "CUDNN_LOG", "CUBLASLT_LOG", "CUDA_ENABLE"))}
    assert logging == {f"CUDA_LOG_FILE={records()[0]}/logs/cuda.log", "CUDNN_LOGLEVEL_DBG=3", "CUBLASLT_LOG_FILE=mine"}


def test_an_enclosing_launch_s_side_logs_are_not_the_user_s():
    result = run(command(["sh", "-c", 'test "$CUDA_LOG_FILE" = "$GPUWHY_RECORD/logs/cuda.log"']))
    assert (result.returncode, len(records())) == (0, 2)


@pytest.mark.parametrize(("driver", "armed"), [("580.65.06", True), ("550.54.14", False)])
def test_a_dump_is_armed_only_on_a_driver_that_keeps_it_light(machine, driver, armed):
    machine.add_gpus().set(driver=driver)
    result = run(["env"], "--dump")
    assert ("CUDA_ENABLE_COREDUMP_ON_EXCEPTION=1" in result.stdout) == ("skip_global_memory" in result.stdout) == armed
    assert ("launch.no_dump" in result.stderr) != armed


def test_each_holder_is_marked_as_the_job_s_or_not(machine):
    machine.add_gpus()
    outsider = machine.hold(0, 10 * GIB)
    machine.hold(0, 2 * GIB, pid=HOST_PID)
    source = """
        if os.fork() == 0:  # a worker that loses its parent
            if os.fork() == 0:
                os.setsid(); os.write(1, b"%d\\n" % os.getpid()); allocate(3 * GIB); time.sleep(600)
            os._exit(0)
        os.write(1, b"%d\\n" % os.getpid())
        allocate(5 * GIB); await_sample(3 * GIB); await_sample(5 * GIB); sys.exit(1)
    """
    with running(job(source)) as process:
        own = [int(process.stdout.readline()) for _ in range(2)]
        process.wait()
        found = holders("failure")
        (orphan,) = [pid for pid in own if found[pid].survived]
        os.kill(orphan, 9)
    relations = {pid: holder.relation for pid, holder in found.items()}
    assert relations == {outsider: "outside", HOST_PID: "unknown", **dict.fromkeys(own, "job")}
    assert found[outsider].owner == Path(records()[0]).owner()
    assert holders("before").keys() == {outsider, HOST_PID}


def test_what_the_shell_started_before_it_became_gpuwhy_is_not_the_job_s(machine):
    machine.add_gpus()
    line = shlex.join(command(job(f"allocate(GIB, pid=int(os.environ['EARLIER'])); await_sample({GIB}); sys.exit(1)")))
    subprocess.run(
        ["sh", "-c", f"exec 3<&0; cat <&3 >/dev/null & EARLIER=$! exec {line}"], stdin=(pipe := os.pipe())[0]
    )
    list(map(os.close, pipe))
    assert [holder.relation for holder in holders("failure").values()] == ["outside"]


@pytest.mark.parametrize(("theirs", "relation"), [("41", "job"), ("42", "outside")])
def test_a_task_of_the_same_slurm_job_is_part_of_it(machine, theirs, relation):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env=os.environ | {"SLURM_JOB_ID": theirs}) as task:
        machine.add_gpus().hold(0, GIB, pid=task.pid)
        run(["true"], variables={"SLURM_JOB_ID": "41"})
    assert holders("before")[task.pid].relation == relation


def test_the_libraries_and_interpreter_are_those_that_the_job_really_used(nvml_library, tmp_path):
    library = shutil.copy(nvml_library / "libnvidia-ml.so.1", tmp_path / "libcudnn.so.8.9.2")
    (tmp_path / "Some_Package-1.2.dist-info").mkdir()
    script = f"PYTHONPATH={tmp_path} {shlex.join(job(f'import ctypes; ctypes.CDLL({str(library)!r}); input()'))}; true"
    with running(["sh", "-c", script]) as process:
        until(lambda: records() and last_record()["libraries"] and last_record()["python"])
        process.communicate("\n")
    assert (last_record()["python"], last_record()["packages"]["some-package"]) == (sys.executable, "1.2")
    (loaded,) = [fact for fact in read_record(str(records()[0])) if isinstance(fact, Library)]
    assert (loaded.name, loaded.version, loaded.path) == ("cudnn", (8, 9, 2), str(library))


def test_a_flood_of_output_keeps_the_start_the_first_fault_and_the_end():
    source = """
        noise = b'step 1 loss 0.25\\n' * 1_000_000
        fault = b'RuntimeError: CUDA error: misaligned address\\n'
        os.fdopen(1, 'wb').writelines([b'the start\\n', noise, fault, noise, noise, b'the end\\n'])
    """
    run(job(source), capture_output=False, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    lines = (records()[0] / "output.log").read_text().splitlines()
    assert size_of(records()[0]) < 9 * MIB
    assert (lines[0], lines[-1]) == ("the start", "the end")
    assert "RuntimeError: CUDA error: misaligned address" in lines


@pytest.mark.parametrize("mode", ["a", "w"])
def test_a_flood_in_a_side_log_is_bounded_while_the_job_runs(mode):
    source = f"""
        log = open(os.environ['CUDA_LOG_FILE'], {mode!r})
        for turn in range(6):
            noise = '[10:00:00.000][1][CUDA][E] No CUDA context is current to the calling thread\\n' * 40_000
            sticky = '[10:00:00.000][1][CUDA][E] Returning 700 (CUDA_ERROR_ILLEGAL_ADDRESS) from cuLaunchKernel\\n'
            log.write(f'turn {{turn}}\\n' + (sticky if turn == 3 else '') + noise), log.flush()
            while os.stat(log.name).st_blocks > 4096: time.sleep(0.02)
        log.write('the end\\n'), log.close()
    """
    run(job(source))
    (log,) = (records()[0] / "logs").iterdir()
    text = log.read_text()
    assert (log.name, len(text) < 2 * MIB, "\0" in text) == ("cuda.log", True, False)
    assert (text[:7], "ILLEGAL_ADDRESS" in text, text[-8:]) == ("turn 0\n", True, "the end\n")


def test_a_job_runs_and_is_explained_when_the_disk_takes_nothing():
    failing = job("print('x' * 100_000); raise RuntimeError('CUDA error: invalid device ordinal')")
    result = run(failing, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)))
    assert (result.returncode, len(result.stdout)) == (1, 100_001)
    assert "device.ordinal" in result.stderr


def test_a_read_only_home_falls_back_to_the_temporary_folder(tmp_path):
    result = run(["false"], variables={"XDG_STATE_HOME": "/proc/none", "TMPDIR": str(tmp_path)})
    assert f"{tmp_path}/gpuwhy-" in result.stderr.replace("\n", "").replace(" ", "")


def test_a_job_runs_with_nowhere_to_record():
    result = run(["sh", "-c", "echo ran$CUDA_LOG_FILE"], "--record", "/proc/none")
    assert (result.returncode, result.stdout, "launch.no_record" in result.stderr) == (0, "ran\n", True)


def test_a_job_outlives_the_removal_of_its_record():
    remove = 'until rm -rf "$XDG_STATE_HOME/gpuwhy" 2>/dev/null; do :; done'  # gpuwhy may be adding a file just then
    result = run(["sh", "-c", f"{remove}; echo ran"])
    assert (result.returncode, result.stdout, result.stderr) == (0, "ran\n", "")


def test_a_job_runs_unwatched_after_a_fault_of_ours():
    broken = "from gpuwhy.launch import session; session.open_channels = None; import gpuwhy.__main__"
    words = ["grep", "^Sig[IB]", "/proc/self/status"]
    result = subprocess.run([sys.executable, "-c", broken, "run", *words], capture_output=True)
    assert (result.stdout, b"unwatched" in result.stderr) == (subprocess.check_output(words), True)


@pytest.mark.parametrize(
    ("gpu", "fault"),
    [(None, {"init": HANG}), (0, {"memory": CRASH}), (0, {"memory": NOT_SUPPORTED, "processes": NOT_SUPPORTED})],
)
def test_a_job_runs_whatever_nvml_does(machine, gpu, fault):
    machine.add_gpus().set(gpu, **fault)
    result = run(["echo", "ran"])
    assert (result.returncode, result.stdout, result.stderr) == (0, "ran\n", "")
    assert any("NVML" in entry["why"] for entry in last_record()["unchecked"])


def test_a_job_ends_although_nvml_began_to_hang(machine):
    machine.add_gpus()
    with running(job("print(); input(); sys.exit(4)")) as process:
        process.stdout.readline()
        machine.set(0, processes=HANG)
        process.communicate("\n", timeout=60)
        assert process.returncode == 4
