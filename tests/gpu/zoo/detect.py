import ctypes
from pathlib import Path

import torch
from torch import nn

lib = ctypes.CDLL(str(Path(__file__).resolve().with_name("libboxes.so")))
lib.best_box.argtypes = [ctypes.c_void_p, ctypes.c_long, ctypes.c_float, ctypes.POINTER(ctypes.c_float)]
lib.best_box.restype = ctypes.c_long


def best_box(scores, threshold):
    score = ctypes.c_float()
    index = lib.best_box(scores.data_ptr(), len(scores), threshold, ctypes.byref(score))
    return index, score.value


torch.manual_seed(0)
detector = nn.Sequential(nn.Conv2d(3, 16, 8, stride=8), nn.ReLU(), nn.Conv2d(16, 1, 1), nn.Sigmoid()).cuda().eval()
with torch.no_grad():
    scores = detector(torch.rand(1, 3, 256, 256, device="cuda")).flatten().cpu()
for threshold in (0.1, 0.3, 0.9):
    print(threshold, best_box(scores, threshold), flush=True)
