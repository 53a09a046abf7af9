import sys

import pytest
from support.environments import Site
from support.fake_nvml import machine, nvml_library  # noqa: F401

if sys.platform != "linux":
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "the env")
