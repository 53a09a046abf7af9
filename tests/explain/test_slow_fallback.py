"""A job that runs on a much slower path gets one warning, with its cure, and is no failure."""

import pytest

import gpuwhy
from gpuwhy.knowledge.waste import FALLBACK

FOUND_A_GPU = "ggml_cuda_init: found 1 CUDA devices:\n"
IN_RAM = "Some parameters are on the meta device because they were offloaded to the cpu.\n"
DYNAMO = "W0301 10:00:00.000000 4242 torch/_dynamo/convert_frame.py:1233] "
NOT_COMPILED = (
    "WON'T CONVERT {name} /srv/job/model.py line 112\n"
    "due to:\n"
    "Traceback (most recent call last):\n"
    '  File "/env/site-packages/torch/_inductor/scheduler.py", line 3432, in create_backend\n'
    "    raise RuntimeError(\n"
    "RuntimeError: Cannot find a working triton installation.\n"
)


def layers(on, of):
    return f"load_tensors: offloaded {on}/{of} layers to GPU\n"


def steps(count):
    return "".join(f"step {step}: loss {3 / (step + 1):.4f}\n" for step in range(count))


def logged(prefix, text):
    return "".join(prefix + line for line in text.splitlines(keepends=True))


def slow(report):
    return [warning for warning in report.warnings if warning.id == FALLBACK]


@pytest.mark.parametrize(
    ("log", "summary"),
    [
        (layers(20, 33), "only 20 of 33 layers are on the GPU"),
        (layers(3, 33), "only 3 of 33 layers are on the GPU"),
        (layers(0, 33), "none of the model's 33 layers is on the GPU"),
        (DYNAMO + "[0/64] torch._dynamo hit config.cache_size_limit (64)\n", "its limit of 64 recompilations"),
        (IN_RAM.replace("cpu", "disk and cpu"), "is read from disk"),
    ],
)
def test_the_summary_gives_what_the_message_says(log, summary):
    (warning,) = slow(gpuwhy.explain(text=log))
    assert summary in warning.summary


@pytest.mark.parametrize(
    ("command", "log", "edited"),
    [
        ("llama-server -m 7b.gguf -ngl 20", FOUND_A_GPU + layers(20, 33), "llama-server -m 7b.gguf -ngl 999"),
        (
            "vllm serve org/model --quantization awq --port 8000",
            "INFO 05-12 10:02:11 [awq_marlin.py:121] Detected that the model can run with awq_marlin, however you "
            "specified quantization=awq explicitly, so forcing awq.\n",
            "vllm serve org/model --port 8000",
        ),
        (
            "python train.py",
            DYNAMO + "[0/8] torch._dynamo hit config.recompile_limit (8)\n",
            "TORCH_LOGS=recompiles python train.py",
        ),
    ],
)
def test_the_cure_edits_the_jobs_command(command, log, edited):
    (warning,) = slow(gpuwhy.explain(text=f"$ {command}\n{log}"))
    assert warning.fix[0].command == edited


def test_ollama_is_told_its_own_settings():
    log = logged("Apr 19 16:54:30 host ollama[1180]: ", FOUND_A_GPU + layers(30, 81))
    (warning,) = slow(gpuwhy.explain(text=log))
    assert "num_ctx" in warning.fix[0].text
    assert not any("-ngl" in step.text for step in warning.fix)


@pytest.mark.parametrize(
    "log",
    [
        layers(33, 33),
        layers(20, 33) + "load_tensors:        CUDA0 model buffer size =     0.00 MiB\n" + layers(33, 33),
        "Requested to load AutoencodingEngine\nloaded partially 128.0 127.9 0\n",
        "Requested to load Flux\nloaded partially; 9950.00 MB usable, 9943.37 MB loaded, 1406.70 MB offloaded\n",
        "UserWarning: The operator 'aten::nonzero' is not currently supported on the MPS backend and will fall back\n",
        '    warnings.warn("FP16 is not supported on CPU; using FP32 instead")\n',
    ],
    ids=["all layers", "a dry run", "a small model", "mostly loaded", "a cheap operator", "source code"],
)
def test_a_look_alike_is_silent(log):
    assert slow(gpuwhy.explain(text=log)) == []


@pytest.mark.parametrize("later", [0, 20])
def test_failed_compiles_are_one_warning_and_no_failure(later):
    log = "".join(logged(DYNAMO, NOT_COMPILED.format(name=name)) for name in ("forward", "rotate"))
    report = gpuwhy.explain(text=log + steps(later))
    assert len(slow(report)) == 1
    assert not report.failed


def test_the_line_is_found_in_the_middle_of_a_long_log(tmp_path):
    log = tmp_path / "train.log"
    log.write_text(steps(100_000) + IN_RAM + steps(100_000))
    (warning,) = slow(gpuwhy.explain(log))
    assert warning.evidence[0].line == 100_001


def test_eight_ranks_give_one_warning():
    log = "".join(f"[rank{rank}]: {IN_RAM}" for rank in range(8))
    assert len(slow(gpuwhy.explain(text=log))) == 1
