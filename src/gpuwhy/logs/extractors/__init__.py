"""Facts about the job's machine, software and launch, from the lines in which programs mention them."""

from importlib import import_module

_MODULES = (
    "commands", "crash_stacks", "environment", "members", "memory_lines", "nvidia_smi", "paddle", "platforms",
    "servers", "settings", "signs", "tensorflow", "torch",
)  # fmt: skip
SIGNATURES = [signature for name in _MODULES for signature in import_module(f"{__name__}.{name}").SIGNATURES]
