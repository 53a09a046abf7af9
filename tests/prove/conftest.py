import pytest
from support.fake_nvml import machine, nvml_library  # noqa: F401
from support.proving import Project


@pytest.fixture
def project(machine, tmp_path, monkeypatch):  # noqa: F811
    """A folder to write a job in, on a machine that has no GPU yet."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    return Project(tmp_path)
