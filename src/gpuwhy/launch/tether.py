"""Ties a reservation to the job's last process, even if gpuwhy has ended or been killed before it."""

import contextlib
import os
import sys
from collections.abc import Sequence

from gpuwhy.launch.shell import IGNORE_SIGNALS, start_shell

# The shell shares the claim's lock. It keeps the last list of pids; if no empty one ends the input, it lingers.
_SCRIPT = f'{IGNORE_SIGNALS}; cd /; pids=0; while read line; do pids=$line; done; [ -z "$pids" ] || exec "$@" $pids'
_LINGER = "import sys; sys.path[0] = sys.argv[1]; from gpuwhy.launch.linger import linger; linger(*sys.argv[2:])"


class Tether:
    def __init__(self, claim_file: int, token: str) -> None:
        its_input, self._pipe = os.pipe()
        os.set_blocking(self._pipe, False)
        packages = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
        words = ["sh", sys.executable, "-I", "-S", "-c", _LINGER, packages, token]
        self.pid = start_shell(_SCRIPT, {0: its_input, 1: claim_file}, words)
        os.close(its_input)
        self._told: Sequence[int] | None = None

    def tell(self, pids: Sequence[int]) -> None:
        """The job's processes as they are now. An empty list, if it is the last, lets the reservation end."""
        if pids != self._told:
            with contextlib.suppress(OSError):
                os.write(self._pipe, " ".join(map(str, pids[:500])).encode() + b"\n")  # short enough to be atomic
                self._told = pids
