"""`with shielded:` keeps a fault of the hook's from the job."""

from __future__ import annotations

import os
import sys


class _Shield:
    """As contextlib.suppress(Exception), which is too dear to import at every start."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> bool:
        is_fault = kind is not None and issubclass(kind, Exception)
        if is_fault and "GPUWHY_HOOK_FAULTS" in os.environ:  # for our own tests
            sys.stderr.write("gpuwhy: a fault in the hook\n" + __import__("traceback").format_exc())
        return is_fault


shielded = _Shield()
