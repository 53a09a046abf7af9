import numpy as np
import torch

native = np.ctypeslib.load_library("libeditdist", ".")
tokens = np.ctypeslib.ndpointer(np.int64, flags="C")
native.edit_distance.argtypes = [tokens, np.ctypeslib.as_ctypes_type(np.intc)] * 2

torch.manual_seed(0)
acoustic = torch.nn.Sequential(torch.nn.Linear(80, 256), torch.nn.ReLU(), torch.nn.Linear(256, 29)).cuda()

for seconds in (2, 5, 7, 14, 3):
    reference = np.random.default_rng(seconds).integers(1, 29, 12 * seconds)
    with torch.no_grad():
        best = acoustic(torch.randn(50 * seconds, 80, device="cuda")).argmax(1).unique_consecutive()
    hypothesis = best[best != 0].cpu().numpy()
    errors = native.edit_distance(hypothesis, len(hypothesis), reference, len(reference))
    print(f"{seconds} s: CER {errors / len(reference):.2f}", flush=True)
