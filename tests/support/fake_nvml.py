"""A machine with GPUs, for tests: the real nvidia-ml-py loads the stand-in library that is built from fake_nvml.c."""

import os
import shutil
import subprocess
from itertools import permutations
from pathlib import Path

import pytest

from support.fake_gpu import allocate

MIB, GIB = 1 << 20, 1 << 30
HANG, CRASH = "!hang", "!crash"
NOT_SUPPORTED, NO_PERMISSION, DRIVER_NOT_LOADED, GPU_IS_LOST, VERSION_MISMATCH = "!3", "!4", "!9", "!15", "!18"
HOST_PID = 4_100_000  # this pid, and those above, stand for processes outside a container


def build_library(folder):
    source = Path(__file__).with_name("fake_nvml.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-O1", "-o", f"{folder}/libnvidia-ml.so.1", source], check=True)
    return Path(folder)


class FakeMachine:
    """Every change takes effect at once, also in processes that are running. `variables` makes a process see it."""

    def __init__(self, library_folder, folder):
        self.state = Path(folder) / "nvml-state"
        Path(f"{self.state}.d").mkdir()
        self.variables = {"LD_LIBRARY_PATH": str(library_folder), "FAKE_NVML_STATE": str(self.state)}
        self._values = {}
        self._started = []
        self.set(init=0, driver="580.65.06", cuda=13000, count=0)

    def set(self, gpu=None, **values):
        """Sets answers of the driver, or of one GPU: see the keys in fake_nvml.c. A tuple is several numbers."""
        for key, value in values.items():
            text = " ".join(map(str, value)) if isinstance(value, tuple) else value
            self._values[key if gpu is None else f"{gpu}.{key}"] = text
        fresh = self.state.with_suffix(".new")
        fresh.write_text("".join(f"{key} {value}\n" for key, value in self._values.items()))
        fresh.replace(self.state)
        return self

    def add_gpus(self, count=1, name="NVIDIA H100 80GB HBM3", total=80 * GIB, capability=(9, 0), **values):
        first = self._values["count"]
        for gpu in range(first, first + count):
            self._add(gpu, self.uuid(gpu), name, total)
            self.set(gpu, capability=capability, minor=gpu, bus=0x10 + gpu, compute_mode=0, display=0, mig=0)
            self.set(gpu, ecc_corrected=0, ecc_uncorrected=0, rows=(0, 0, 0, 0), recovery_action=0, fabric=(0, 0))
            self.set(gpu, busy=0, pid_offset=0, clock_reasons=0, clock=1980, top_clock=1980, celsius=55)
            self.set(gpu, lanes=16, pcie=5, kb_in=0, kb_out=0)
            self.set(gpu, **values)
        return self.set(count=first + count)

    def add_instances(self, gpu, count, total=10 * GIB):
        """Turns MIG on. Returns the numbers that stand for the instances in `hold` and `set`."""
        self.set(gpu, mig=1, processes=NO_PERMISSION, memory=NO_PERMISSION, busy=NOT_SUPPORTED)
        numbers = [100 * (gpu + 1) + slot for slot in range(count)]
        for number in numbers:
            self._add(number, self.uuid(number), "NVIDIA H100 80GB HBM3 MIG 1g.10gb", total, reserved=0)
        return numbers

    def _add(self, number, uuid, name, total, reserved=480 * MIB):
        self.set(number, handle=0, uuid=uuid, name=name, memory=(total, reserved, 0), memory_v2=0, processes=0)

    @staticmethod
    def uuid(gpu):
        return f"{'GPU' if gpu < 100 else 'MIG'}-{gpu:08x}-5e1f-4c3a-9d27-0123456789ab"

    def link(self, *gpus, level=10, nvlink=False):
        """Connects these GPUs with one another. `level` is NVML's: 10 for one PCIe switch, 50 across sockets."""
        for first, second in permutations(gpus, 2):
            self.set(first, **{f"level.{second}": level, f"nvlink.{second}": 0 if nvlink else 5})

    def hold(self, gpu, size, pid=None, kind="compute", name=None, busy=0):
        """A process holds memory: `pid`, or a new idle one called `name`. Returns the pid.

        `kind` is "compute", "graphics", "mps", or "hidden" for one that NVML does not list.
        """
        if pid is None:
            program = shutil.which("cat")
            if name:
                program = shutil.copy(program, self.state.parent / name)
            self._started.append(subprocess.Popen([program], stdin=subprocess.PIPE))
            pid = self._started[-1].pid
        allocate(size, gpu, pid, kind, self.state, busy)
        return pid

    def release(self, gpu, pid):
        os.unlink(f"{self.state}.d/{gpu}.{pid}")

    def close(self):
        for process in self._started:
            process.communicate()


@pytest.fixture(scope="session")
def nvml_library(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler, to build the stand-in for NVML")
    return build_library(tmp_path_factory.mktemp("nvml"))


@pytest.fixture
def machine(nvml_library, tmp_path_factory, monkeypatch):
    """A machine with a driver and no GPU yet. This process and those that it starts see it."""
    fake = FakeMachine(nvml_library, tmp_path_factory.mktemp("machine"))
    for name in [name for name in os.environ if name.startswith(("CUDA_VISIBLE", "CUDA_DEVICE", "SLURM_"))]:
        monkeypatch.delenv(name)
    for name, value in fake.variables.items():
        monkeypatch.setenv(name, value)
    yield fake
    fake.close()
