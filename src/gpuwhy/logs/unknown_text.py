"""The symptom of an event that no row knows, scored on all its features at once."""

from collections.abc import Callable, Sequence
from functools import lru_cache

from gpuwhy.knowledge import error_words as words
from gpuwhy.logs.grammar.other_stacks import is_of_another_language
from gpuwhy.logs.signature import compiled
from gpuwhy.model.event_types import Event, Frame
from gpuwhy.model.facts import Specificity
from gpuwhy.model.symptoms import Symptom

_ENOUGH, _MESSAGE = 3, 900
_SENTENCES = r"(?<=[a-z)][.!]) (?=[A-Z])| - "
_ADVICE = r"CUDA kernel errors might|For debugging consider|Exception raised from|frame #0|\[Hint: Please search"


def names_a_gpu(text: str) -> bool:
    lowered = text.lower()
    return any(word in lowered for word in ("cuda", "gpu", "nvidia", "nccl", "rocm", "tesla", "geforce", "llama"))


def guess(event: Event, of_a_gpu_job: Callable[[], bool]) -> tuple[Symptom, Specificity]:
    # Other languages hand a library's error up as a value, so the place where it surfaces says nothing of its kind.
    innermost = event.frames[-1].file if event.frames and not is_of_another_language(event.frames[-1]) else ""
    in_cache = any(compiled(words.CACHE_FOLDERS).search(frame.file) for frame in event.frames[-3:])
    building = any("cpp_extension.py" in frame.file for frame in event.frames[-5:])
    name = event.name if event.name in words.CLASS_SYMPTOMS else event.name.rpartition(".")[2]
    if event.form == "interrupt":  # a wait for the lock that a killed build left behind is the only one that is news
        return ("cache_corrupt", "loose") if innermost.endswith("file_baton.py") else ("interrupted", "exact")
    names_a_cache = name.startswith("File") and compiled(words.CACHE_FOLDERS).search(event.message)
    if building or names_a_cache or (in_cache and name in ("ValueError", "OSError", "SyntaxError")):
        return "compile_failed" if building else "cache_corrupt", "guessed"
    if _lost_another_process(name, event.frames):
        of_a_loader = any(frame.file.endswith(("dataloader.py", "pin_memory.py")) for frame in event.frames)
        return "worker_died" if of_a_loader else "child_failed", "exact"
    if event.emitter == "python" and name in words.CLASS_SYMPTOMS:
        return words.CLASS_SYMPTOMS[name], "exact"
    if event.emitter in ("usage", "shell"):  # a command line, or a file, is wrong
        return "ordinary_error", "exact" if event.emitter == "usage" else "loose"
    message = compiled(rf"""({words.OPERAND})[^'"]* [^'"]*""").sub(r"\1", event.message)
    message = compiled(_ADVICE).split(message.removeprefix(event.name), 1)[0]
    return _scored(name, message[:_MESSAGE], innermost, of_a_gpu_job())


def _lost_another_process(name: str, frames: Sequence[Frame]) -> bool:
    if not frames or not compiled(words.PROCESS_PIPES).search(frames[-1].file):
        return False
    fetches_a_tensor = any(frame.file.endswith("resource_sharer.py") for frame in frames)
    return name in words.CLOSED_PIPE_CLASSES or (fetches_a_tensor and name in words.UNREACHED_SENDER_CLASSES)


@lru_cache(256)
def _scored(name: str, message: str, innermost: str, of_a_gpu_job: bool) -> tuple[Symptom, Specificity]:
    def has(pattern: str, text: str) -> bool:
        return bool(text and compiled(pattern).search(text))

    plain = compiled(words.INCIDENTAL).sub(lambda path: path[0].rpartition("/")[2] * ("/" in path[0]), message)
    signs = has(words.GPU_WORDS, plain) + has(words.GPU_CLASSES, name) + has(words.GPU_PACKAGES, innermost)
    in_framework = has(words.FRAMEWORK_PACKAGES, innermost)
    gpu = 2 * signs or in_framework
    is_ordinary_class = bool(name and compiled(words.ORDINARY_CLASSES).fullmatch(name))
    elsewhere = bool(innermost) and not in_framework and not has(words.GPU_PACKAGES, innermost)
    ordinary = (
        3 * is_ordinary_class
        + (elsewhere or name in ("ValueError", "ImportError"))
        + has(words.ORDINARY_WORDS, message)
    )
    if is_ordinary_class and not signs:
        return "ordinary_error", "exact"
    # A resource and what is said of it stand in one sentence. The module that raised it is a part of each.
    module = innermost.replace("\\", "/").rpartition("/")[2] * has(words.GPU_PACKAGES, innermost)
    sentences = [f"{sentence[:300]} {module}" for sentence in compiled(_SENTENCES).split(plain)]
    needed = max(_ENOUGH, ordinary) - (gpu or of_a_gpu_job)
    for meaning in words.MEANINGS:
        patterns = [f"(?i){words.FEATURES[feature]}" for feature in meaning.features.split()]
        texts = [message] if meaning.symptom == "mixed_devices" else sentences  # `plain` has lost the devices' names
        if meaning.weight >= needed and any(all(has(pattern, text) for pattern in patterns) for text in texts):
            return meaning.symptom, "worded" if meaning.weight >= _ENOUGH or meaning.weight > max(
                needed, 1
            ) else "guessed"
    if signs and gpu > ordinary:
        return "unknown_gpu_error", "guessed"
    if ordinary > gpu or (name and not signs and ordinary >= gpu):
        return "ordinary_error", "loose"
    return "unclear_error", "guessed"
