"""Standard input, output and error behave as they do without gpuwhy."""

import os
import random
import shlex
import signal
import subprocess
import sys

import pytest
from support.launching import Terminal, command, job, last_record, records, run, running, until


def test_bytes_pass_unchanged_on_separate_streams():
    data = random.Random(1).randbytes(3_000_000).replace(b"_STATUS_", b"")
    echo = job("data = sys.stdin.buffer.read(); os.fdopen(1, 'wb').write(data); os.fdopen(2, 'wb').write(data[::-1])")
    result = run(echo, input=data, text=False)
    assert (result.returncode, result.stdout == data, result.stderr == data[::-1]) == (0, True, True)


def test_streams_that_lead_to_one_file_keep_their_order(tmp_path):
    with open(tmp_path / "log", "w") as log:
        run(
            job("for n in range(2000): os.write(1 + n % 2, b'%d\\n' % n)"), capture_output=False, stdout=log, stderr=log
        )
    assert (tmp_path / "log").read_text().split() == [str(n) for n in range(2000)]


def test_the_record_keeps_each_stream_s_lines_whole():
    with running(job("os.write(1, b'half'); input(); os.write(2, b'other\\n'); input(); print(' a line')")) as process:
        assert process.stdout.read(4) == "half"
        print(file=process.stdin, flush=True)
        assert process.stderr.readline() == "other\n"
        process.communicate("\n")
    assert sorted((records()[-1] / "output.log").read_text().splitlines()) == ["half a line", "other"]


def test_without_the_hook_the_environment_gains_only_logging_variables():
    given = {"PATH": os.environ["PATH"], "XDG_STATE_HOME": os.environ["XDG_STATE_HOME"], "ODD": "a=b"}
    given |= {name: os.environ[name] for name in ["PYTHONPATH"] if name in os.environ}
    seen = dict(
        line.split("=", 1)
        for line in subprocess.check_output(command(["env"], "--no-hook"), env=given, text=True).splitlines()
    )
    assert given.items() <= seen.items()
    assert all(name.startswith(("CUDA_LOG", "CUDNN_LOG", "CUBLASLT_LOG", "GPUWHY_")) for name in seen.keys() - given)


def test_the_job_gets_the_caller_s_descriptors_and_no_others():
    reader, writer = os.pipe()
    words = ["sh", "-c", "ls /proc/$$/fd; true"]
    direct = subprocess.run(words, capture_output=True, text=True, pass_fds=[writer]).stdout
    assert run(words, pass_fds=[writer]).stdout == direct
    assert str(writer) in direct.split()
    os.close(reader)
    os.close(writer)


@pytest.mark.parametrize("closing", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_a_closed_stream_stays_closed(tmp_path, closing):
    probe = job("found = [os.path.exists(f'/proc/self/fd/{n}') for n in range(3)]; open('seen', 'w').write(str(found))")
    result = subprocess.run(f"{shlex.join(command(probe))} {closing}", shell=True, cwd=tmp_path, input=b"")
    assert result.returncode == 0
    assert (tmp_path / "seen").read_text() == str([each not in closing.split() for each in ("<&-", ">&-", "2>&-")])


def test_a_reader_that_leaves_breaks_the_job_s_pipe():
    with running(["yes"]) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (-signal.SIGPIPE, "")


def test_a_stalled_reader_of_one_stream_does_not_hold_up_the_other():
    source = """
        import threading
        threading.Thread(target=os.write, args=(1, bytes(9_000_000)), daemon=True).start()
        input(); os.write(2, b'still here\\n')
    """
    with running(job(source)) as process:
        process.stdout.read(1)
        print(file=process.stdin, flush=True)
        assert process.stderr.readline() == "still here\n"


def test_a_non_blocking_reader_loses_nothing():
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with running(["head", "-c", "5000000", "/dev/zero"], stdout=writer), open(reader, "rb") as pipe:
        os.close(writer)
        assert len(pipe.read()) == 5_000_000


def test_output_that_cannot_be_written_is_mentioned_and_the_job_goes_on():
    with open("/dev/full", "w") as full:
        result = run(job("print('x' * 999_999)"), capture_output=False, stdout=full, stderr=subprocess.PIPE)
    assert result.returncode == 0
    assert "launch.output_lost" in result.stderr


def test_it_returns_at_the_job_s_exit_and_a_child_can_go_on_printing():
    with running(job("subprocess.Popen(['sh', '-c', 'read x; echo late']); print('early')")) as process:
        assert process.wait(60) == 0
        assert process.communicate("\n") == ("early\nlate\n", "")


def test_a_terminal_shows_the_same_bytes():
    words = job(
        "print([os.isatty(n) for n in range(3)], os.get_terminal_size(), '\\x1b[31mred\\rx\\t', file=sys.stderr)"
    )
    with Terminal(words) as direct, Terminal(command(words)) as wrapped:
        assert direct.finish() == wrapped.finish() == 0
        assert b"[True, True, True]" in direct.shown
        assert wrapped.shown == direct.shown


def test_only_the_stream_that_is_a_terminal_looks_like_one():
    line = shlex.join(command(job("print(os.isatty(1), os.isatty(2))")))
    with Terminal(["sh", "-c", f"{line} | cat"]) as terminal:
        terminal.expect("False True")


def test_a_resize_reaches_the_job():
    source = """
        signal.signal(signal.SIGWINCH, lambda *_: os.write(1, b'%d columns' % os.get_terminal_size().columns))
        print('ready'); input()
    """
    with Terminal(command(job(source))) as terminal:
        terminal.expect("ready")
        terminal.resize(40, 133)
        terminal.expect("133 columns")


def test_pdb_works():
    with Terminal(command([sys.executable, "-c", "x = 6; breakpoint()\nprint('went', 'on')"])) as terminal:
        terminal.expect("(Pdb) ")
        terminal.type("p x * 7\n")
        terminal.expect("42")
        terminal.expect("(Pdb) ")
        terminal.type("c\n")
        terminal.expect("went on")
        assert terminal.finish() == 0


def test_a_mode_set_on_the_output_reaches_the_keyboard():
    with Terminal(
        command(job("import tty; tty.setcbreak(1); print('ready'); print('got', os.read(0, 1))"))
    ) as terminal:
        terminal.expect("ready\r\n")
        terminal.type("q")
        terminal.expect("got b'q'")


def test_a_pager_can_read_keys_from_standard_error():
    source = """
        import termios, tty
        keys = os.open(os.ttyname(2), os.O_RDONLY)
        modes = termios.tcgetattr(keys); tty.setcbreak(keys)
        print('page'); print('got', os.read(keys, 1))
        termios.tcsetattr(keys, termios.TCSANOW, modes)
        print('prompt'); time.sleep(0.5); print('then', input())
    """
    with Terminal(command(job(source))) as terminal:
        terminal.expect("page")
        terminal.type("q")
        terminal.expect("got b'q'")
        terminal.expect("prompt")
        terminal.type("a line\n")
        terminal.expect("then a line")


@pytest.mark.parametrize("on_terminal", [False, True])
def test_the_job_outlives_a_killed_gpuwhy(tmp_path, on_terminal):
    words = job("print('parent', os.getppid(), 'is'); input(); print('x' * 500_000); print('finished', 'well')")
    if on_terminal:
        with Terminal(["sh", "-c", f"{shlex.join(command(words))}; sleep 600"]) as terminal:
            terminal.expect(" is")
            os.kill(int(terminal.shown.split()[1]), signal.SIGKILL)
            terminal.type("\n")
            terminal.expect("finished well")
        return
    with running(words) as process:
        process.stdout.readline()
        until(lambda: records() and last_record()["command"])
        process.kill()
        process.wait()
        assert process.communicate("\n")[0] == "x" * 500_000 + "\nfinished well\n"
    assert last_record()["status"] is None
