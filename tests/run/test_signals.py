"""Every signal arrives once, and the job's end is gpuwhy's."""

import os
import shlex
import shutil
import signal
import subprocess

import psutil
import pytest
from support.launching import Terminal, command, job, last_record, records, run, running, until

# Real-time signals queue, so a second delivery cannot hide behind the first. The last one is a full stop.
COUNTED, FULL_STOP = signal.SIGRTMIN + 1, signal.SIGRTMIN + 9
LISTENER = job("""
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    print(os.getpid())
    while True:
        print(signal.sigwaitinfo(signal.valid_signals()).si_signo)
""")


def to_each_process(pid, number):
    """As Slurm and systemd do."""
    for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
        process.send_signal(number)


@pytest.mark.parametrize("send", [os.kill, os.killpg, to_each_process])
def test_each_signal_arrives_once(send):
    with running(LISTENER) as process:
        process.stdout.readline()
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGUSR1, signal.SIGTERM, COUNTED):
            send(process.pid, number)
            assert int(process.stdout.readline()) == number
            process.send_signal(FULL_STOP)
            assert int(process.stdout.readline()) == FULL_STOP


def test_a_signal_to_gpuwhy_just_after_one_to_the_group_is_not_lost():
    with running(LISTENER) as process:
        process.stdout.readline()
        for send in (os.killpg, os.kill, os.killpg, os.kill):
            send(process.pid, COUNTED)
            assert int(process.stdout.readline()) == COUNTED
        process.send_signal(FULL_STOP)
        assert int(process.stdout.readline()) == FULL_STOP


def test_a_job_that_left_the_group_still_gets_the_group_s_signals():
    with running(job("os.setpgid(0, 0); print('ready'); input()")) as process:
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGTERM)
        assert process.wait() == -signal.SIGTERM


@pytest.mark.parametrize(
    "ending", ["sys.exit(0)", "sys.exit(3)", "sys.exit(255)", "os.kill(os.getpid(), 9)", "os.abort()"]
)
def test_the_status_is_the_job_s(ending, tmp_path):
    assert run(job(ending), cwd=tmp_path).returncode == subprocess.run(job(ending), cwd=tmp_path).returncode


@pytest.mark.parametrize("prefix", ["", "nohup", "trap '' INT QUIT CHLD; exec"])
def test_the_job_ignores_and_blocks_what_it_would_have(prefix):
    words = ["grep", "^Sig[IB]", "/proc/self/status"]
    direct, wrapped = (
        subprocess.check_output(["bash", "-c", f"{prefix} {shlex.join(each)}"]) for each in (words, command(words))
    )
    assert wrapped == direct


def test_nohup_survives_a_hangup():
    settings = {"preexec_fn": lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)}
    with running(job("print('ready'); input(); print('done')"), **settings) as process:
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGHUP)
        process.send_signal(signal.SIGHUP)
        assert (process.communicate("\n"), process.returncode) == (("done\n", ""), 0)


@pytest.mark.parametrize("handling", ["pass", "signal.signal(signal.SIGINT, lambda *_: sys.exit(1))"])
def test_ctrl_c_is_no_failure(handling):
    with Terminal(command(job(f"{handling}; print('ready')\nwhile True: time.sleep(0.05)"))) as terminal:
        terminal.expect("ready")
        terminal.type("\x03")
        assert terminal.finish() in (-signal.SIGINT, 1)
        assert b"the record is" not in terminal.shown
    assert (last_record()["interrupted"], last_record()["failed"]) == (True, False)


def test_ctrl_z_and_fg():
    with Terminal(["bash", "--norc", "-i"], {"PS1": "shell> ", "HISTFILE": ""}) as terminal:
        terminal.type(shlex.join(command(["sh", "-c", 'echo re""ady; read x; echo "got $x"; exit 0'])) + "\n")
        terminal.expect("ready")
        terminal.type("\x1a")
        terminal.expect("Stopped")
        terminal.expect("shell> ")
        terminal.type("fg\n")
        terminal.expect("exit 0")
        terminal.type("it\n")
        terminal.expect("got it")


def test_a_job_that_is_stopped_and_continued_by_itself_does_not_stop_gpuwhy():
    with running(job("print(os.getpid()); os.kill(os.getpid(), signal.SIGSTOP); print('on')")) as process:
        own = psutil.Process(int(process.stdout.readline()))
        until(lambda: own.status() == psutil.STATUS_STOPPED)
        own.resume()
        assert process.communicate(timeout=60) == ("on\n", "")


def test_a_command_that_cannot_run_exits_as_in_a_shell(tmp_path):
    script = tmp_path / "script"
    script.write_text("echo no first line $1\n")
    assert (run(["no-such-program"]).returncode, run([str(script)]).returncode) == (127, 126)
    assert records() == []
    script.chmod(0o700)
    assert run([str(script), "needed"]).stdout == "no first line needed\n"


@pytest.mark.parametrize(
    "options", [["--gpus", "0,1"], ["--wait"], ["--gpus", "1", "--min-free", "lots"], ["--gpu", "1"]]
)
def test_bad_usage_is_one_line_and_125(options):
    result = run(["echo", "ran"], *options)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (125, "", 1)


def test_as_pid_1_it_passes_signals_on_and_reaps_orphans():
    container = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc", "--kill-child"]
    if not shutil.which("unshare") or subprocess.run([*container, "true"]).returncode:
        pytest.skip("needs user namespaces")
    source = """
        orphan = subprocess.check_output('true & echo $!', shell=True, text=True).strip()
        while os.path.exists(f'/proc/{orphan}'): time.sleep(0.01)
        print(os.getppid()); input()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*container, *command(job(source))], **pipes) as process:
        assert process.stdout.readline() == b"1\n"
        psutil.Process(process.pid).children()[0].terminate()
        assert process.wait(60) == 128 + signal.SIGTERM
