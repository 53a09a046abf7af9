"""Real engines for the tests, each in a network namespace that has nothing but loopback."""

import contextlib
import getpass
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.launching import until

PATIENCE = 240
_PATH = os.environ["PATH"] + ":/usr/sbin:/sbin"
_SLURM_CONF = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/none
CredType=cred/none
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ReturnToService=2
KillWait=30
AuthInfo=cred_expire=5
JobCompType=jobcomp/filetxt
JobCompLoc={folder}/completed
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/ctld.pid
SlurmdPidFile={folder}/%n.pid
NodeName=n[1-2] NodeHostname={host} NodeAddr=127.0.0.1 Port=[17001-17002] CPUs=4 RealMemory=2000
PartitionName=p Nodes=ALL Default=YES State=UP
"""


def require(*programs):
    if missing := [name for name in programs if not shutil.which(name, path=_PATH)]:
        pytest.skip(f"needs {', '.join(missing)}")


class Namespace:
    """Runs commands where nothing outside can be reached, and ends the ones that it started."""

    def __init__(self, inside=None, as_root=False):
        """One made `inside` another shares its user namespace, so that a virtual cable can join the two."""
        require("unshare", "nsenter", "ip")
        self.variables = {"PATH": _PATH, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
        self._started = []
        privileged = os.geteuid() == 0
        unshare = ["-n"] if privileged or inside else ["-rn"] if as_root else ["-cn", "--keep-caps"]
        script = "ip link set lo up && ip addr add 127.0.0.2/8 dev lo && echo ready && exec cat"
        self._holder = subprocess.Popen(
            [*(inside.enter if inside else ()), "unshare", *unshare, "sh", "-c", script],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env={"PATH": _PATH},
        )  # fmt: skip
        if (said := self._holder.stdout.readline()) != "ready\n":
            self._holder.communicate()
            pytest.skip(f"needs a network namespace: {said.strip()}")
        self.pid = self._holder.pid
        self.enter = ["nsenter", "-t", str(self.pid), "-n", *(() if privileged else ("-U", "--preserve-credentials"))]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in reversed(self._started):
            process.terminate()
            try:
                process.wait(40)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
        self._holder.communicate()

    def start(self, words, log, variables=None, **settings):
        with open(log, "ab") as file:
            process = subprocess.Popen(
                [*self.enter, *map(str, words)], env=self._environment(variables),
                stdin=subprocess.DEVNULL, stdout=file, stderr=file, **settings,
            )  # fmt: skip
        self._started.append(process)
        return process

    def run(self, *words, variables=None, **settings):
        return subprocess.run(
            [*self.enter, *map(str, words)], env=self._environment(variables),
            stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=PATIENCE, **settings,
        )  # fmt: skip

    def _environment(self, variables):
        own = {name: value for name, value in os.environ.items() if not name.startswith(("SLURM", "SBATCH"))}
        return own | self.variables | (variables or {})


@contextlib.contextmanager
def two_node_slurm():
    """A Namespace in which srun and sbatch reach the nodes n1 and n2. It has no authentication."""
    require("slurmctld", "slurmd", "srun", "sbatch")
    with tempfile.TemporaryDirectory(prefix="slurm") as name, Namespace() as cluster:  # socket paths must be short
        folder = Path(name)
        for part in ("state", "n1", "n2"):
            (folder / part).mkdir()
        host = socket.gethostname().partition(".")[0]
        (folder / "slurm.conf").write_text(_SLURM_CONF.format(host=host, user=getpass.getuser(), folder=folder))
        cluster.variables |= {"SLURM_CONF": str(folder / "slurm.conf"), "MASTER_ADDR": "127.0.0.1"}
        cluster.start(["slurmctld", "-D"], folder / "ctld.log", cwd=folder)
        for node in ("n1", "n2"):
            cluster.start(["slurmd", "-D", "-N", node], folder / f"{node}.log", cwd=folder)
        until(lambda: cluster.run("sinfo", "-h", "-t", "idle", "-o", "%D").stdout.strip() == "2")
        try:
            yield cluster
        finally:
            cancel_all(cluster)


def cancel_all(cluster):
    cluster.run("scancel", "--partition=p")
    until(lambda: not cluster.run("squeue", "-h").stdout.strip())
