"""Runs a shell script that may mount what it likes, unseen by the rest of the machine."""

import os
import subprocess

import pytest

from support.launching import PATIENCE

_UNSHARE = ["unshare", "--map-root-user", "--mount", "sh", "-c"]


def with_own_mounts(script, variables=None, **settings):
    if subprocess.run(
        ["sh", "-c", '"$@"', "sh", *_UNSHARE, "mount -t tmpfs none /dev"], capture_output=True
    ).returncode:
        pytest.skip("needs unshare, and leave to mount in a user namespace")
    settings = {"capture_output": True, "text": True, "timeout": PATIENCE, **settings}
    return subprocess.run([*_UNSHARE, script], env=os.environ | (variables or {}), **settings)
