"""How servers say that they answered a request, or failed one, and when. It reads lines as they stand in the file."""

from gpuwhy.logs.signature import compiled

ANSWERS_FIRST = "Exception in ASGI application"  # uvicorn logs its answer above this
# What a server prints above the error of a request that it gave up on.
HEADINGS = (
    ANSWERS_FIRST,
    "Exception on /",  # Flask
    "Error handling request",  # gunicorn, aiohttp
    "Internal Server Error: /",  # Django
    "Uncaught exception POST /",  # Tornado
    "Exception calling application",  # gRPC
    "Exception iterating responses",
    "raised by servicer method",
    "Invoking custom service failed",  # TorchServe
    "Failed to process the request(s)",  # Triton
    "completion stream generator",  # vLLM, which has answered 200 by then
    "!!! Exception during processing",  # ComfyUI
    "*** Error completing request",  # Stable Diffusion web UI
)
# The outermost frames of an exception that a server caught, and not the user's handler.
SERVER_FRAMES = (
    r"^\S*[/\\](?:uvicorn|starlette|gradio|flask|werkzeug|aiohttp|socketserver)\b|^\S*execution\.py:\w*execute"
    r"|^\S*[/\\](?:django.core.handlers|gunicorn.workers.\w+\.py:handle|tornado.web\.py|grpc._server\.py"
    r"|ts.service\.py:predict)"
)
TGI_FAILED = "Request failed during generation"
FAILED_ANSWERS = (
    'HTTP/1.1" 5', 'HTTP/1.0" 5', 'HTTP/2" 5', 'HTTP/1.1\\" 5', '\x1b[0m" 5', "| 500 |", " 500 POST /", '"status": 5',
    '"status":5', "status=5", "status_code=5", 'status_code": 5', 'status_code":5', "500 Internal Server Error",
)  # fmt: skip
OWN_WORDS = ("request failed", "http 500")  # of a handler, in any case
# One of these is beside nearly every failed request, and the scan of a long log looks for them.
SIGNS = (
    *HEADINGS, *FAILED_ANSWERS, *OWN_WORDS, "gradio/queueing.py", "gradio\\queueing.py",
    "gradio/routes.py",
)  # fmt: skip
_GIVES_UP = r"(?i:\brequest(?: \S{1,60})? failed\b|\bfailed to (?:process|handle|serve) request)|\bHTTP 5\d\d\b"
_HINTS = ("HTTP/", "POST", "GET ", "PUT ", "status", "Internal Server", "HTTP 5", "equest ")
_METHOD = r"(?:POST|GET|PUT|PATCH)"
_ANSWER = (
    r'HTTP/[\d.]+(?:\x1b\[0m)?\\?" ([2-5])\d\d\b'  # an access log
    r"|\[GIN\] [^|]{1,30}\| ([2-5])\d\d \|"  # Ollama
    rf"|\b([2-5])\d\d {_METHOD} /"  # Tornado
    rf"|\b{_METHOD} /\S*(?: \d+\.\d+\.\d+\.\d+| [-=>|]{{1,2}})? ([2-5])\d\d\b(?![.,]\d| ?ms)"
    r"""|(?<![a-z_])(?:http[_.])?status(?:_code)?\\?["']?(?:=|: ?)["']?([2-5])\d\d\b"""
    r"|\b(5)00 Internal Server Error"
)
_PROBE = r"/(?:health\w*|ready\w*|live\w*|metrics|ping|status|api/(?:tags|ps|version))(?![\w-])"
# The job as a client, of a tracker or a hub.
_CLIENT = r'://\S+ \\?"[A-Z]|HTTP Request: |\burl\b.{0,4}https?://|wandb|urllib3|botocore'
_TIME = (
    r"(?:\d{4}[-/]\d\d[-/]\d\d(?:[T _]| - )|\d\d/[A-Z][a-z]{2}/\d{4}[: ]|[A-Z][a-z]{2} [ \d]\d |\b\d\d-\d\d "
    r"|(?<=\b[IWEF])\d{4} |\b\d{6} |(?<![\w:.]))\d\d:\d\d:\d\d(?![\d:])"
)
_EPOCH = r'"(?:ts|time|timestamp|created)": ?(1\d{9})(?:\.\d+|\d{3})?\b'
_LOOKED_AT = 1000  # characters of a line


def may_answer(text: str) -> bool:
    return any(hint in text for hint in _HINTS)


def is_heading(line: str) -> bool:
    return any(heading in line for heading in HEADINGS)


def gives_up(line: str) -> bool:
    """Of a line that holds an error itself. On any other, these may be a client's words."""
    return bool(compiled(_GIVES_UP).search(line, 0, _LOOKED_AT)) and not compiled(_CLIENT).search(line, 0, _LOOKED_AT)


def has_failed(line: str) -> bool | None:
    """Whether the answer that a line records is a server error. None for any other line, and for a health check."""
    if not may_answer(line):
        return None
    if TGI_FAILED in line:
        return True
    ends = line if len(line) < 2 * _LOOKED_AT else f"{line[:_LOOKED_AT]} {line[-_LOOKED_AT:]}"
    answer = compiled(_ANSWER).search(ends)
    if answer is None or compiled(_PROBE).search(ends) or compiled(_CLIENT).search(ends):
        return None
    return answer[answer.lastindex or 0] == "5"


def tells_of_a_failure(text: str) -> bool:
    return may_answer(text) and any(has_failed(line) or gives_up(line) for line in text.split("\n"))


def time_in(line: str) -> str | None:
    """To the second, as the log writes it."""
    if clock := compiled(_TIME).search(line, 0, _LOOKED_AT) or compiled(_TIME).search(line[-200:]):
        return clock[0]
    if epoch := compiled(_EPOCH).search(line):
        import time

        return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(int(epoch[1])))
    return None
