"""What a job of 10,000 short processes costs `gpuwhy run`, in CPU time, when each leaves two empty side logs.

cuDNN and cuBLASLt open a log named after the pid at their first call. The job's processes do only that.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from run_cost import cpu_seconds
from timing import GPUWHY, verdict

PROCESSES, SETTLE_SECONDS, WATCH_SECONDS = 10_000, 8, 40
JOB = f"""if True:
    import os
    for _ in range({PROCESSES}):
        if os.fork() == 0:
            for name in ("CUDNN_LOGDEST_DBG", "CUBLASLT_LOG_FILE"):
                os.open(os.environ[name].replace("%i", str(os.getpid())), os.O_WRONLY | os.O_CREAT)
            os._exit(0)
        os.wait()
    print(os.environ["GPUWHY_RECORD"], flush=True)
    input()
"""


def main():
    with tempfile.TemporaryDirectory() as folder:
        command = [GPUWHY, "run", "--record", folder, "--", sys.executable, "-c", JOB]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=os.environ | {"XDG_STATE_HOME": folder}, **pipes) as wrapper:
            logs, gpuwhy = Path(wrapper.stdout.readline().strip(), "logs"), psutil.Process(wrapper.pid)
            time.sleep(SETTLE_SECONDS)
            before = cpu_seconds(gpuwhy, [gpuwhy])
            time.sleep(WATCH_SECONDS)
            share = (cpu_seconds(gpuwhy, [gpuwhy]) - before) / WATCH_SECONDS
            left = len(os.listdir(logs))
            wrapper.communicate("\n")
    return all(
        [
            verdict("empty side logs, while the job still runs", left, at_most=100),
            verdict("watching after them, % of a core", share * 100, at_most=1),
            verdict("CPU seconds until then, the launch included", before, at_most=2),
        ]
    )


if __name__ == "__main__":
    sys.exit(not main())
