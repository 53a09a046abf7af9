"""Whose a native library is, by its path, and what a frame in the C runtime shows."""

import re

_INTERPRETER = r"/(?:lib)?python[\d.]*\w?(?:\.so[\d.]*)?$|/lib-dynload/|/libffi[-.]"
_RUNTIME = r"/(?:lib(?:c|m|dl|rt|pthread|stdc\+\+|gcc_s|c\+\+|c\+\+abi|gomp|iomp5|omp|c10)|ld)(?:-[\w.-]+)?\.so[\d.]*$"
_GPU_VENDORS = (
    r"/lib(?:cu(?:da|dart|dnn|blas|fft|rand|solver|sparse|pti|tensor|file)|nccl|nv(?:rtc|JitLink|idia|infer|shmem|jpeg)"
    r"|amdhip|hsa-runtime|roc(?:blas|fft|solver)|hipblas|MIOpen|rccl)[^/]*$"
)
_INSTALLED = (
    r"-packages/|^/(?:usr/)?lib|^/usr/(?:local/)?(?:lib|cuda)|^/(?:opt|nix|cvmfs)/"
    r"|(?:conda|forge|mamba)\d?/(?:envs/[^/]+/)?lib/|/torchinductor_|/\.triton/"
)

RUNS_PYTHON = r"_PyEval_EvalFrame"
CALLS_THROUGH_CTYPES = r"/_ctypes\.|/_cffi_backend\.|/libffi[-.]"
ALLOCATES = r"(?:__libc_|_int_|__GI___libc_)?(?:c?free|[mc]alloc|realloc|memalign)$|malloc_|_?PyObject_(?:Malloc|Free)"
TERMINATES = r"_ZSt9terminate|__cxa_(?:re)?throw|__verbose_terminate_handler|__cxa_call_terminate"
WAITS = (
    r"_*(?:clock_)?nanosleep|_*(?:p?select|p?poll|epoll_p?wait|read|pause|wait(?:4|pid|id)|sigsuspend|sigtimedwait)$"
)


def is_interpreter(library: str) -> bool:
    return bool(re.search(_INTERPRETER, library))


def is_runtime(library: str) -> bool:
    """What crashes in these was nearly always passed something bad by its caller."""
    return not library or bool(re.search(_RUNTIME, library))


def is_gpu_vendors(library: str) -> bool:
    return bool(re.search(_GPU_VENDORS, library))


def is_installed(library: str) -> bool:
    return bool(re.search(_INSTALLED, library))


def package_of(path: str) -> str | None:
    """The top folder under site-packages, or the name of a module that lies there by itself."""
    found = re.search(r"-packages[/\\](\w+)", path)
    return found[1] if found else None


def readable(symbol: str) -> str:
    """The qualified name in a C++ symbol, without its templates and parameters."""
    start = re.match(r"_ZZ?(N?)[KL]?(St)?", symbol)
    if not start:
        return symbol.partition(".")[0]  # as in `scale.cold`
    names, at = ["std"] if start[2] else [], start.end()
    while (length := re.match(r"L?(\d{1,3})", symbol[at:])) and (start[1] or len(names) == bool(start[2])):
        at += length.end() + int(length[1])
        names.append(symbol[at - int(length[1]) : at])
    return "::".join(name for name in names if not name.startswith("_GLOBAL__N")) or symbol[:80]
