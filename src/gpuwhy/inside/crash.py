"""Has a process that crashes leave its native and its Python stack in the record. crash_handler.c does the work."""

from __future__ import annotations

import _imp
import _signal  # type: ignore[import-not-found]  # `signal` imports enum
import faulthandler
import os

from . import CRASH_LIBRARY
from .guard import shielded
from .imports import after_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# As in crash_handler.c. It writes from a child, in which this descriptor is the crash's file.
_ALL_STACKS, _OWN_STACK, _OUTPUT = _signal.SIGRTMAX - 6, _signal.SIGRTMAX - 7, 0
_LOADER_SIGNALS = "torch.utils.data._utils.signal_handling"


def arm(folder: str) -> None:
    library = os.environ.get(CRASH_LIBRARY)
    if library and _watch(library):
        after_import(_LOADER_SIGNALS, lambda module: _in_workers(module, lambda: _call(library, "gpuwhy_watch_worker")))
    elif not faulthandler.is_enabled():  # else the job's own prints the stack
        from .crash_fallback import Fallback

        fallback = Fallback(folder)
        after_import(_LOADER_SIGNALS, lambda module: _in_workers(module, fallback.resume, fallback.pause))


def _watch(library: str) -> bool:
    """faulthandler.enable() is left to the job. The handler borrows the function that `register` installs."""
    faulthandler.register(_ALL_STACKS, _OUTPUT, all_threads=True)
    faulthandler.register(_OWN_STACK, _OUTPUT, all_threads=False)
    is_loaded = _call(library, "gpuwhy_watch")
    if not is_loaded:
        faulthandler.unregister(_ALL_STACKS)
        faulthandler.unregister(_OWN_STACK)
    return is_loaded


class _Extension:
    def __init__(self, name: str, origin: str) -> None:
        self.name, self.origin = name, origin


def _call(library: str, name: str) -> bool:
    """Through the loader of extensions: ctypes is slow to import, brings a library of its own, and may be missing."""
    try:
        _imp.create_dynamic(_Extension(name, library))  # type: ignore[arg-type]
    except SystemError:  # it ran, and gave no module
        return True
    except ImportError:  # as in a container that cannot see the file
        pass
    return False


def _in_workers(module: Any, after: Callable[[], object], before: Callable[[], object] = lambda: None) -> None:
    """A DataLoader's worker replaces the handlers with PyTorch's, which pass nothing on."""
    original = module._set_worker_signal_handlers

    def _set_worker_signal_handlers(*arguments: object) -> None:
        with shielded:
            before()
        original(*arguments)
        with shielded:
            after()

    module._set_worker_signal_handlers = _set_worker_signal_handlers
