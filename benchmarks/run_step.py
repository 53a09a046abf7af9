"""What `gpuwhy run --dump`, with all its side logs, adds to a training step. Needs a GPU, torch and torchvision."""

import os
import statistics
import subprocess
import sys
import tempfile

from timing import GPUWHY, verdict

JOB = """if True:
    import time, torch, torchvision
    model = torchvision.models.resnet50().cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    images, labels = torch.randn(128, 3, 224, 224, device="cuda"), torch.randint(1000, (128,), device="cuda")
    for step in range(70):
        if step == 10:
            start = time.perf_counter()
        loss = torch.nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad(), loss.backward(), optimizer.step()
        print(f"step {step} loss {loss.item():.3f}", flush=True)
    print((time.perf_counter() - start) / 60)
"""


def step_seconds(*wrapper):
    return float(subprocess.check_output([*wrapper, sys.executable, "-c", JOB]).split()[-1])


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = folder
        laps = [(step_seconds(), step_seconds(GPUWHY, "run", "--dump", "--")) for _ in range(3)]
    bare, wrapped = map(statistics.median, zip(*laps, strict=True))
    detail = "ms, bare and wrapped: " + "; ".join(f"{first * 1000:.2f}, {second * 1000:.2f}" for first, second in laps)
    return verdict("a ResNet-50 step, % added", (wrapped / bare - 1) * 100, at_most=1, detail=detail)


if __name__ == "__main__":
    sys.exit(not main())
