"""Real crashes under the hook: what is said of them, and that the job dies exactly as it would have."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.launching import records, run

import gpuwhy
from gpuwhy import inside
from gpuwhy.knowledge.native_libraries import readable
from gpuwhy.launch.crash_library import crash_variables
from gpuwhy.launch.hook_variables import hook_variables
from gpuwhy.record.inside_files import inside_facts

pytestmark = pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and cc")

SOURCE = Path(__file__).parents[1] / "support" / "crashing.c"
PRELUDE = "import ctypes, faulthandler, mmap, os, signal, subprocess, sys, time; lib = ctypes.CDLL('./libown.so')\n"
IN_A_CHILD = "pid = os.fork() or lib.scale(); os.waitpid(pid, 0)\n"
TRUNCATED = "f = open({!r}, 'w+b'); f.truncate(9999); m = mmap.mmap(f.fileno(), 0); f.truncate(0); m[5000]"


def compile_to(path, *options):
    subprocess.run(["cc", "-g", "-shared", "-fPIC", "-pthread", *options, "-o", path, SOURCE], check=True)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    compile_to(folder / "libown.so")
    return folder


@pytest.fixture(autouse=True)
def project(built, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(built))
    monkeypatch.setenv("GPUWHY_HOOK_FAULTS", "1")
    monkeypatch.delenv("PYTHONFAULTHANDLER", raising=False)
    shutil.copy(built / "libown.so", tmp_path)


def write(source):
    """It starts at line 2."""
    Path("train.py").write_text(PRELUDE + textwrap.dedent(source).lstrip("\n"))


def report_of(source, words=(sys.executable, "train.py"), **variables):
    write(source)
    result = run(words, variables=variables)
    assert "a fault in the hook" not in result.stderr
    return gpuwhy.explain(records()[-1])


def advice(report):
    return " ".join(f"{step.text} {step.command}" for finding in report.findings[:1] for step in finding.fix)


def hooked(source, *, compiled=True, variables=None, **options):
    """Without `gpuwhy run`, which takes longer than the job. Gives the result, and the crashes."""
    write(source)
    shutil.rmtree("inside", ignore_errors=True)
    given = os.environ | (variables or {}) | hook_variables(os.getcwd(), os.environ)
    given |= {} if compiled else {inside.CRASH_LIBRARY: "/gone/crash_handler.so"}
    result = subprocess.run([sys.executable, "train.py"], env=given, capture_output=True, timeout=60, **options)
    return result, [fact.seen for fact in inside_facts(".") if hasattr(fact, "seen")]


def test_a_null_pointer_in_the_users_library_gets_its_line_and_no_reinstall():
    report = report_of("def step():\n    lib.scale()\nstep()")
    [finding] = report.findings
    assert (finding.cause, finding.confidence, finding.where.line) == ("code.crash", "certain", 3)
    assert finding.summary == "a segmentation fault (a null pointer) in peek() of libown.so, called from train.py:3"
    assert "install" not in advice(report)
    command = next(step.command for step in finding.fix if step.command)
    if shutil.which("addr2line"):
        assert "crashing.c:10" in subprocess.check_output(command, shell=True, text=True)

    shutil.rmtree(records()[-1] / "inside")
    assert gpuwhy.explain(records()[-1]).failed


@pytest.mark.parametrize(
    ("source", "cause", "confidence", "words"),
    [
        ("lib.descend(0)", "code.crash", "certain", "(the stack overflowed) in descend() of libown.so"),
        ("lib.free_twice()", "code.crash", "likely", "an abort (the heap is corrupt) in free_twice()"),
        ("ctypes.string_at(0)", "code.crash", "certain", "in a call through ctypes"),
        ("os.system('kill -SEGV $PPID')", "host.killed", "likely", "nothing crashed: pid "),
        (TRUNCATED.format("shard.bin"), "host.disk", "likely", "shard.bin, which is mapped into memory"),
        ("lib.give_up(b'CUDA error: an illegal memory access was encountered')", "code.illegal_access", None, ""),
    ],
)
def test_each_way_to_die_has_its_own_cause(source, cause, confidence, words):
    first = report_of(source).findings[0]
    assert (first.cause, first.confidence, first.where.line) == (cause, confidence or first.confidence, 2)
    assert words in first.summary
    assert words or any("libown.so" in evidence.text for evidence in first.evidence)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("lib.trap()", "in trap() of libown.so"),
        ("lib.divide(1, 0)", "an arithmetic trap in divide()"),
        ("lib.call_nothing()", "(a null pointer) in call_nothing()"),
        ("lib.smash()", "in smash()"),
        ("lib.check(0)", "an abort (a failed assertion) in check()"),
        ("os.abort()", "an abort"),
        ("lib.scale_in_threads(8)", "in peek() of libown.so, in a native thread, while Python was at train.py:2"),
        ("sys.argv[1:] and lib.scale(); subprocess.run([sys.executable, 'train.py', '1'], check=True)", "in peek()"),
        ("import concurrent.futures as c; f = lambda: lib.scale(); f.__qualname__ = 'f'; "
         "c.ProcessPoolExecutor(1).submit(f).result()", "in peek()"),
    ],
)  # fmt: skip
def test_rarer_crashes(source, words):
    if os.uname().machine != "x86_64" and ("divide" in source or "nothing" in source or "trap" in source):
        pytest.skip("this processor does not trap so")
    first = report_of(source).findings[0]
    assert (first.cause, first.where.line) == ("code.crash", 2)
    assert words in first.summary


def test_a_bus_error_in_shared_memory_is_not_the_codes():
    path = f"/dev/shm/gpuwhy-test-{os.getpid()}"
    try:
        first = report_of(TRUNCATED.format(path)).findings[0]
    finally:
        os.unlink(path)
    assert (first.cause, first.where.line) == ("host.shm", 2)


def test_a_childs_crash_that_the_job_outlived_is_not_its_failure():
    assert not report_of(IN_A_CHILD + "print('done')").failed
    first = report_of(IN_A_CHILD + "{}['key']").findings[0]
    assert (first.cause, first.where.line) == ("not_gpu", 3)
    first = report_of(IN_A_CHILD + "sys.exit(1)").findings[0]
    assert (first.cause, first.confidence, first.where.line) == ("code.crash", "likely", 2)


@pytest.mark.parametrize(
    ("library", "module", "call", "cause"),
    [
        ("libfast.so", "lib.scale()", "", "stack.extension"),
        ("libfast.so", "", "fast.run()", "code.crash"),
        ("libcudnn.so.9", "", "fast.run()", "stack.lib_mismatch"),
    ],
    ids=["import", "package", "vendor"],
)
def test_a_crash_in_an_installed_library_may_be_the_installs(library, module, call, cause):
    package = Path("site-packages", "fast").resolve()
    package.mkdir(parents=True)
    shutil.copy("libown.so", package / library)
    code = f"import ctypes\nlib = ctypes.CDLL({str(package / library)!r})\nrun = lambda: lib.scale()\n{module}"
    (package / "__init__.py").write_text(code)
    report = report_of(f"import fast; {call}", PYTHONPATH=str(package.parent))
    first = report.findings[0]
    assert (first.cause, first.where.line) == (cause, 2)
    assert library in first.summary and first.confidence != "certain"
    assert "code.crash" in [finding.cause for finding in report.findings]
    assert ("'import fast'" in advice(report)) == bool(module)


def test_without_a_compiler_the_line_is_given_and_the_library_is_said_to_be_missing(tmp_path):
    report = report_of("lib.scale()", PATH=str(tmp_path), XDG_CACHE_HOME=str(tmp_path))
    first = report.findings[0]
    assert (first.cause, first.confidence, first.where.line) == ("code.crash", "possible", 2)
    assert any("compiler" in why for what, why in report.unchecked if "native library" in what)


@pytest.mark.parametrize("compiled", [True, False], ids=["compiled", "fallback"])
@pytest.mark.parametrize(
    ("source", "variables"),
    [
        ("print(faulthandler.is_enabled(), signal.getsignal(signal.SIGSEGV), flush=True); lib.scale()", {}),
        ("lib.scale()", {"PYTHONFAULTHANDLER": "1"}),
        ("faulthandler.is_enabled() or faulthandler.enable(); lib.scale()", {}),
        ("faulthandler.enable(); faulthandler.disable(); lib.check(0)", {}),
        ("signal.signal(signal.SIGABRT, lambda *_: print('heard')); os.kill(os.getpid(), signal.SIGABRT)", {}),
        ("signal.signal(signal.SIGCHLD, lambda *_: os._exit(3)); lib.scale_in_threads(1)", {}),
        ("os.system('kill -BUS $PPID'); time.sleep(9)", {}),
        ("print(os.waitpid(os.fork() or lib.descend(0), 0)[1])", {}),
    ],
)
def test_the_job_prints_and_ends_as_it_does_without_the_hook(source, variables, compiled):
    def seen(result):
        lines = (line for line in result.stderr.splitlines() if not line.startswith(b"Current thread"))
        return result.returncode, result.stdout, list(lines)

    result, _ = hooked(source, compiled=compiled, variables=variables)
    assert seen(result) == seen(
        subprocess.run([sys.executable, "train.py"], env=os.environ | variables, capture_output=True)
    )


@pytest.mark.parametrize("variables", [{}, {"PYTHONFAULTHANDLER": "1"}])
def test_the_jobs_own_faulthandler_does_not_hide_the_library(variables):
    _, [crash] = hooked("faulthandler.enable(); lib.scale()", variables=variables)
    assert (crash.native[0].function, crash.frames[-1].line) == ("peek", 2)


@pytest.mark.parametrize("compiled", [True, False], ids=["compiled", "fallback"])
def test_nothing_is_written_to_a_descriptor_that_the_job_has_reused(compiled):
    source = """
        os.closerange(0, 1 << 16)
        try:
            while True:
                os.open('data', os.O_WRONLY | os.O_CREAT)
        except OSError:
            lib.scale()
    """
    limit = lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 128))  # noqa: E731
    result, crashes = hooked(source, compiled=compiled, preexec_fn=limit)
    assert (result.returncode, os.path.getsize("data")) == (-signal.SIGSEGV, 0)
    assert [crash.native[0].function for crash in crashes] == ["peek"] * compiled


@pytest.mark.parametrize("compiled", [True, False], ids=["compiled", "fallback"])
def test_a_thread_that_runs_on_costs_neither_the_line_nor_the_signal(compiled):
    """Whoever walks its frames meets one that has gone, and faults."""
    source = """
        import threading
        def descend(depth): return depth and sum(descend(depth - 1) for _ in 'x')
        def churn():
            while True: descend(90), (lambda a=1, b=2, c=3: descend(60))()
        for _ in range(15):
            if not os.fork():
                threading.Thread(target=churn).start(); time.sleep(0.01)
                lib.check(0)
            print(os.WTERMSIG(os.wait()[1]), flush=True)
    """
    result, crashes = hooked(source, compiled=compiled)
    assert list(map(int, result.stdout.split())) == [signal.SIGABRT] * 15
    assert [[frame.line for frame in crash.frames] for crash in crashes] == [[9]] * 15


def test_no_file_is_made_without_a_crash_and_many_crashes_keep_the_first_and_the_last():
    hooked("pass")
    assert not list(Path("inside").glob("crash*"))
    _, crashes = hooked(f"for _ in range(20): {IN_A_CHILD}lib.check(0)")
    assert [crash.signal for crash in crashes] == [signal.SIGSEGV] * 15 + [signal.SIGABRT]


@pytest.mark.slow
def test_a_lock_that_is_never_released_does_not_hang_the_crash():
    compile_to("liblocks.so", "-DHOLDS_THE_LOADER")
    started = time.monotonic()
    result, [crash] = hooked("ctypes.CDLL('./liblocks.so')")
    assert (result.returncode, crash.frames[0].line) == (-signal.SIGSEGV, 2)
    assert time.monotonic() - started < 15


@pytest.mark.slow
@pytest.mark.parametrize("source", ["lib.scale()", "lib.check(0)"])
def test_the_core_dump_is_of_the_crash_itself(source):
    if not shutil.which("gdb") or Path("/proc/sys/kernel/core_pattern").read_text() != "core\n":
        pytest.skip("needs gdb, and core dumps in the working folder")
    hooked(source, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (-1, -1)))
    [core] = Path().glob("core*")
    stack = subprocess.run(["gdb", "-batch", "-ex", "bt", sys.executable, core], capture_output=True, text=True).stdout
    assert "crashing.c" in stack and "signal handler" not in stack


def test_a_damaged_file_is_read_as_far_as_it_goes():
    hooked("lib.scale()")
    path = Path("inside", "crash.0.txt")
    whole = path.read_bytes()
    for length in range(0, len(whole), 37):
        path.write_bytes(whole[:length] + b"\xff\tpid\t" + b"9" * 5000)
        assert [fact.seen.signal for fact in inside_facts(".")] == [signal.SIGSEGV] * (length > 0)


def test_launches_at_once_leave_one_library_even_when_the_home_cannot_be_written(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "/proc/nobody")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with ThreadPoolExecutor() as pool:
        [library] = {each[inside.CRASH_LIBRARY] for each in pool.map(lambda _: crash_variables(), range(2))}
    assert list(tmp_path.glob("gpuwhy-*/*")) == [Path(library)]
    Path(library).parent.chmod(0o777)
    assert crash_variables() == {}


def test_a_compiler_that_fails_is_asked_once(tmp_path, monkeypatch):
    Path("cc").write_text("#!/bin/sh\necho asked >> asked; exit 1\n")
    Path("cc").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert (crash_variables(), crash_variables(), Path("asked").read_text()) == ({}, {}, "asked\n")


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("_Z4peekPi", "peek"),
        ("_ZL4peek6Tensor", "peek"),
        ("_ZN2at6native12_GLOBAL__N_14copyIfEEvRKNS_6TensorE", "at::native::copy"),
        ("_ZNKSt6vectorIiE2atEm", "std::vector"),
        ("scale.cold", "scale"),
    ],
)
def test_a_cpp_function_is_named_as_in_its_source(symbol, name):
    assert readable(symbol) == name


@pytest.mark.slow
@pytest.mark.parametrize(("context", "compiled"), [("fork", True), ("spawn", True), ("fork", False)])
def test_a_dataloader_worker(framework_python, tmp_path, context, compiled):
    source = f"""
        import torch
        class Images(torch.utils.data.Dataset):
            def __len__(self): return 8
            def __getitem__(self, index): return lib.scale() if index == 5 else index
        if __name__ == '__main__':
            list(torch.utils.data.DataLoader(Images(), num_workers=1, multiprocessing_context='{context}'))
    """
    bare = {} if compiled else {"PATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    first = report_of(source, (framework_python("torch"), "train.py"), **bare).findings[0]
    assert (first.cause, first.where.line) == ("code.crash", 5)
    assert ("in peek() of libown.so, called from train.py:5, in a DataLoader worker" in first.summary) == compiled
    assert "Unexpected segmentation fault encountered in worker" in (records()[-1] / "output.log").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(("folder", "cause"), [(".", "host.disk"), ("/dev/shm", "host.shm")])
def test_a_bus_error_in_a_worker_is_put_down_to_its_file_whatever_pytorch_guesses(framework_python, folder, cause):
    source = f"""
        import mmap, tempfile, torch
        file = tempfile.TemporaryFile(dir='{folder}'); file.truncate(1 << 20)
        rows = mmap.mmap(file.fileno(), 0); file.truncate(0)
        class Rows(torch.utils.data.Dataset):
            def __len__(self): return 8
            def __getitem__(self, index): return rows[index]
        list(torch.utils.data.DataLoader(Rows(), num_workers=1, multiprocessing_context='fork'))
    """
    first = report_of(source, (framework_python("torch"), "train.py")).findings[0]
    assert (first.cause, first.where.line) == (cause, 7)


@pytest.mark.slow
@pytest.mark.parametrize("call", ["lib.scale()", "lib.free_twice()"])
def test_one_rank_of_torchrun(framework_python, call):
    source = f"""
        import torch.distributed as dist
        dist.init_process_group('gloo'); dist.barrier()
        dist.get_rank() == 1 and {call}
        dist.barrier()
    """
    launcher = ("-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2")
    first = report_of(source, (framework_python("torch"), *launcher, "train.py"), GLOO_SOCKET_IFNAME="lo").findings[0]
    assert (first.cause, first.where.rank, first.where.line) == ("code.crash", 1, 4)
