"""Logs in the forms that servers write. The wording is theirs; the requests, paths and figures are made up."""

import json
import random
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple

START = datetime(2026, 3, 2, 10, 0, 0)
ORDINARY = "KeyError: 'prompt'"
ILLEGAL = "RuntimeError: CUDA error: an illegal memory access was encountered"
_PACKAGES = "/srv/env/lib/python3.12/site-packages"

Lines = Callable[[datetime, str], str]  # given the time, and an exception's last line


def oom(mib: int = 2048) -> str:
    return (
        f"torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {mib}.00 MiB. GPU 0 has a total capacity of "
        "23.64 GiB of which 110.00 MiB is free. Including non-PyTorch memory, this process has 23.51 GiB memory in "
        "use. Of the allocated memory 22.90 GiB is allocated by PyTorch, and 90.00 MiB is reserved by PyTorch but "
        "unallocated."
    )


def traceback(error: str, outermost: str = "/app/server.py:generate", depth: int = 6) -> str:
    file, function = outermost.split(":")
    frames = [(file if file.startswith("/") else f"{_PACKAGES}/{file}", function), ("/app/model.py", "predict")]
    frames += [(f"{_PACKAGES}/torch/nn/modules/module.py", "_call_impl")] * depth
    body = "".join(f'  File "{file}", line 41, in {function}\n    return call(*args)\n' for file, function in frames)
    return f"Traceback (most recent call last):\n{body}{error}\n"


def labelled(prefix: str, text: str) -> str:
    return "".join(f"{prefix}{line}\n" for line in text.splitlines())


def access(status: int, path: str = "/generate") -> str:
    reason = "OK" if status == 200 else "Internal Server Error"
    return f'INFO:     10.0.0.4:5123 - "{"GET" if path == "/health" else "POST"} {path} HTTP/1.1" {status} {reason}\n'


def _common(time: datetime, status: int) -> str:
    return f'10.0.0.4 - - [{time:%d/%b/%Y:%H:%M:%S} +0000] "POST /generate HTTP/1.1" {status} 154 "-" "curl/8.5.0"\n'


def _json(time: datetime, level: str, message: str, **fields: object) -> str:
    return json.dumps({"timestamp": f"{time:%Y-%m-%dT%H:%M:%S}Z", "level": level, "message": message, **fields}) + "\n"


def _words(error: str) -> str:
    return error.partition(": ")[2]


def _asgi(error: str) -> str:
    return "ERROR:    Exception in ASGI application\n" + traceback(error, "uvicorn/protocols/http/h11_impl.py:run_asgi")


def _torchserve(time: datetime, error: str) -> str:
    stamp = f"{time:%Y-%m-%dT%H:%M:%S},668 [INFO ] W-9000-net_1.0"
    told = "Invoking custom service failed.\n" + traceback(error, "ts/service.py:predict")
    heading, rest = labelled(f"{stamp}-stdout MODEL_LOG - ", told).split("\n", 1)
    return f'{heading}\n{stamp} ACCESS_LOG - /10.0.0.4:5123 "PUT /predictions/net HTTP/1.1" 503 103\n{rest}'


def _tgi(time: datetime, error: str) -> str:
    stamp = f"{time:%Y-%m-%dT%H:%M:%S}.363221Z ERROR"
    return (
        f"{stamp} text_generation_launcher: Method Prefill encountered an error.\n"
        + traceback(error, "/srv/env/bin/text-generation-server:<module>")
        + f"{stamp} batch{{batch_size=1}}:prefill: text_generation_client: router/client/src/lib.rs:33: "
        f"Server error: {_words(error)}\n"
        f"{stamp} generate:infer:send_error: text_generation_router::infer: router/src/infer.rs:554: "
        f"Request failed during generation: Server error: {_words(error)}\n"
    )


def _gin(time: datetime, status: int) -> str:
    return f'[GIN] {time:%Y/%m/%d - %H:%M:%S} | {status} |  1.204s |  10.0.0.4 | POST     "/api/chat"\n'


def _ollama(time: datetime, error: str) -> str:
    why = "cudaMalloc failed: out of memory" if "memory" in error else "unable to load model"
    frames = "".join(f"runtime.gopark(0x{n:x}c000, 0x0)\n\truntime/proc.go:424 +0xce\n" for n in range(1, 60))
    return (
        f"ggml_backend_cuda_buffer_type_alloc_buffer: allocating 2508.00 MiB on device 0: {why}\n"
        * ("memory" in error)
        + f"panic: unable to create llama context\n\ngoroutine 18 [running]:\n{frames}"
        f'time={time:%Y-%m-%dT%H:%M:%S}.744Z level=ERROR source=sched.go:455 msg="error loading llama server" '
        f'error="llama runner process has terminated: {why}"\n' + _gin(time, 500)
    )


class Server(NamedTuple):
    served: Callable[[datetime], str]
    failed: Lines
    clock: str | None  # how the time of a failure is written
    closing: str = ""


_UVICORN_CLOSES = "INFO:     Shutting down\nINFO:     Application shutdown complete.\n"
_ISO, _PLAIN = "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S"


def _uvicorn(failed: Lines, clock: str | None) -> Server:
    return Server(lambda _: access(200) + access(200, "/health"), failed, clock, _UVICORN_CLOSES)


SERVERS = {
    "uvicorn": _uvicorn(lambda _, error: access(500) + _asgi(error), None),
    "handler logs a traceback": _uvicorn(
        lambda time, error: f"{time:{_PLAIN}},120 ERROR app: inference failed\n{traceback(error)}{access(500)}", _PLAIN
    ),
    "handler logs a line": _uvicorn(
        lambda time, error: f"{time:{_PLAIN}},120 ERROR app: {_words(error)}\n{access(200, '/health')}{access(500)}",
        _PLAIN,
    ),
    "handler warns": _uvicorn(lambda time, error: f"{time:{_PLAIN}},120 WARNING {error}\n{access(503)}", _PLAIN),
    "handler logs and raises": _uvicorn(lambda _, error: traceback(error) + access(500) + _asgi(error), None),
    "handler raises another": _uvicorn(
        lambda _, error: (
            f"{access(500)}ERROR:    Exception in ASGI application\n{traceback(error)}\n"
            "During handling of the above exception, another exception occurred:\n\n"
            + traceback("RuntimeError: inference failed", "uvicorn/protocols/http/h11_impl.py:run_asgi", 40)
        ),
        None,
    ),
    "no access log": Server(
        lambda time: f"{time:{_PLAIN}},120 INFO app: served in 0.{time.second:02}s\n",
        lambda time, error: f"{time:{_PLAIN}},120 ERROR app: Request failed: {_words(error)}\n{traceback(error)}",
        _PLAIN,
    ),
    "logfmt": Server(
        lambda time: f"ts={time:{_ISO}}Z level=info path=/generate status=200 took=0.{time.second:02}s\n",
        lambda time, error: f'ts={time:{_ISO}}Z level=error path=/generate status=500 error="{_words(error)}"\n',
        _ISO,
    ),
    "its own access log": Server(
        lambda time: f"{time:{_PLAIN}} INFO POST /predict -> 200 in 0.{time.second:02}s\n",
        lambda time, error: f"{time:{_PLAIN}} ERROR {error}\n{time:{_PLAIN}} ERROR POST /predict -> 500\n",
        _PLAIN,
    ),
    "flask": Server(
        lambda time: _common(time, 200),
        lambda time, error: (
            f"[{time:{_PLAIN}},259] ERROR in app: Exception on /generate [POST]\n"
            + traceback(error, "flask/app.py:wsgi_app")
            + f'10.0.0.4 - - [{time:%d/%b/%Y %H:%M:%S}] "\x1b[35m\x1b[1mPOST /generate HTTP/1.1\x1b[0m" 500 -\n'
        ),
        _PLAIN,
    ),
    "gunicorn": Server(
        lambda time: _common(time, 200),
        lambda time, error: (
            f"[{time:{_PLAIN}} +0000] [28] [ERROR] Error handling request POST /generate\n"
            + traceback(error, "gunicorn/workers/sync.py:handle")
            + _common(time, 500)
        ),
        _PLAIN,
        "[2026-03-09 10:00:00 +0000] [7] [INFO] Handling signal: term\n"
        "[2026-03-09 10:00:00 +0000] [7] [INFO] Shutting down: Master\n",
    ),
    "django": Server(
        lambda time: f'[{time:%d/%b/%Y %H:%M:%S}] "POST /generate HTTP/1.1" 200 2\n',
        lambda time, error: (
            "Internal Server Error: /generate\n"
            + traceback(error, "django/core/handlers/exception.py:inner")
            + f'[{time:%d/%b/%Y %H:%M:%S}] "POST /generate HTTP/1.1" 500 60834\n'
        ),
        "%d/%b/%Y %H:%M:%S",
    ),
    "aiohttp": Server(
        lambda time: f"INFO:aiohttp.access:{_common(time, 200)}",
        lambda time, error: (
            "ERROR:aiohttp.server:Error handling request from 10.0.0.4\n"
            + traceback(error, "aiohttp/web_protocol.py:_handle_request")
            + f"INFO:aiohttp.access:{_common(time, 500)}"
        ),
        "%d/%b/%Y:%H:%M:%S",
    ),
    "grpc": Server(
        lambda time: f"INFO:app:processed 1 image in 0.{time.second:02}s\n",
        lambda _, error: (
            f"ERROR:grpc._server:Exception calling application: {_words(error)}\n"
            + traceback(error, "grpc/_server.py:_call_behavior")
        ),
        None,
    ),
    "gradio": Server(
        lambda _: "100%|##########| 20/20 [00:03<00:00,  6.10it/s]\n",
        lambda _, error: traceback(error, "gradio/queueing.py:process_events"),
        None,
        "Keyboard interruption in main thread... closing server.\n",
    ),
    "torchserve": Server(
        lambda time: (
            f'{time:{_ISO}},100 [INFO ] W-9000-net_1.0 ACCESS_LOG - /10.0.0.4:5 "PUT /predictions/net HTTP/1.1" 200 9\n'
        ),
        _torchserve,
        _ISO,
    ),
    "triton": Server(
        lambda time: f"I{time:%m%d %H:%M:%S}.100000 1 http_server.cc:4580] HTTP request: 2 /v2/models/net/infer\n",
        lambda time, error: (
            f"I{time:%m%d %H:%M:%S}.772932 1 pb_stub.cc:751] Failed to process the request(s) for model 'net_0', "
            f"message: {error.removeprefix('torch.')}\n\nAt:\n  /models/net/1/model.py(110): execute\n\n"
        ),
        "%m%d %H:%M:%S",
    ),
    "vllm": _uvicorn(
        lambda time, error: access(200) + labelled(
            f"(APIServer pid=7) ERROR {time:%m-%d %H:%M:%S} [serving_chat.py:1145] ",
            "Error in chat completion stream generator.\n"
            + traceback(error, "vllm/entrypoints/openai/serving_chat.py:chat_completion_stream_generator"),
        ),
        "%m-%d %H:%M:%S",
    ),
    "sglang": Server(
        lambda time: f"[{time:{_PLAIN}}] {access(200)}",
        lambda time, error: f"[{time:{_PLAIN}}] {access(500)}[{time:{_PLAIN}}] {_asgi(error)}",
        _PLAIN,
    ),
    "tgi": Server(
        lambda time: f"{time:{_ISO}}.202169Z  INFO generate: text_generation_router::server: server.rs:289: Success\n",
        _tgi,
        _ISO,
    ),
    "ollama": Server(lambda time: _gin(time, 200), _ollama, _ISO),
    "comfyui": Server(
        lambda time: f"{time:{_ISO}}.100 - got prompt\n{time:{_ISO}}.900 - Prompt executed in 12.66 seconds\n",
        lambda time, error: (
            f"{time:{_ISO}}.333 - !!! Exception during processing !!! {_words(error)}\n{time:{_ISO}}.439 - "
            + traceback(error, "/opt/ComfyUI/execution.py:execute")
            + f"\n{time:{_ISO}}.751 - Prompt executed in 2.10 seconds\n"
        ),
        _ISO,
    ),
    "json lines": Server(
        lambda time: _json(time, "INFO", "request done", path="/generate", status=200),
        lambda time, error: (
            _json(time, "ERROR", "inference failed", exc_info=traceback(error))
            + _json(time, "INFO", "request done", path="/generate", status=500)
        ),
        _ISO,
    ),
    "kubectl --timestamps": Server(
        lambda time: labelled(f"{time:{_ISO}}.123456789Z ", access(200) + access(200, "/health")),
        lambda time, error: labelled(f"{time:{_ISO}}.123456789Z ", traceback(error) + access(500)),
        _ISO,
    ),
    "docker json-file": Server(
        lambda time: json.dumps({"log": access(200), "stream": "stdout", "time": f"{time:{_ISO}}.1Z"}) + "\n",
        lambda time, error: "".join(
            json.dumps({"log": line, "stream": "stderr", "time": f"{time:{_ISO}}.1Z"}) + "\n"
            for line in (access(500) + _asgi(error)).splitlines(keepends=True)
        ),
        _ISO,
    ),
}  # fmt: skip


def log_of(server: Server, errors: list[str], most_between: int, seed: int = 0) -> tuple[str, list[datetime]]:
    """With healthy requests before, between and after. Returns the time of each error too."""
    chance, time = random.Random(seed), START
    parts, times = [], []
    for served, error in [*((chance.randint(0, most_between), error) for error in errors), (70, None)]:
        for _ in range(served):
            time += timedelta(seconds=1)
            parts.append(server.served(time))
        if error:
            time += timedelta(seconds=1)
            parts.append(server.failed(time, error))
            times.append(time)
    return "".join(parts) + server.closing, times


def dead_engine(requests: int) -> str:
    """vLLM's engine dies of one error. Its server fails every later request, and passes its health checks."""
    died = traceback(oom(), "vllm/engine/async_llm_engine.py:_log_task_completion")
    dead = "vllm.engine.async_llm_engine.AsyncEngineDeadError: Background loop has errored already."
    told = labelled("ERROR 03-02 10:00:00 async_llm_engine.py:52] ", f"Engine background task failed\n{died}")
    return access(200) * 50 + told + (access(500) + _asgi(dead) + access(200, "/health") * 30) * requests
