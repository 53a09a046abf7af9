"""Fills a tensor through the environment's cuDNN, with no framework, so that each run is short."""

import ctypes
import time
from pathlib import Path

import nvidia.cudnn

cuda = ctypes.CDLL("libcuda.so.1")
cudnn = ctypes.CDLL(str(Path(next(iter(nvidia.cudnn.__path__)), "lib", "libcudnn.so.9")))
cudnn.cudnnGetErrorString.restype = ctypes.c_char_p
context, handle, shape, memory = (ctypes.c_void_p() for _ in range(4))


def check(status):
    if status:
        raise RuntimeError(f"cuDNN error: {cudnn.cudnnGetErrorString(status).decode()}")


assert cuda.cuInit(0) == 0
assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
assert cuda.cuCtxSetCurrent(context) == 0
assert cuda.cuMemAlloc_v2(ctypes.byref(memory), ctypes.c_size_t(1 << 20)) == 0
check(cudnn.cudnnCreate(ctypes.byref(handle)))
check(cudnn.cudnnCreateTensorDescriptor(ctypes.byref(shape)))
check(cudnn.cudnnSetTensor4dDescriptor(shape, 0, 0, 1, 4, 64, 64))
for step in range(1, 5):
    check(cudnn.cudnnSetTensor(handle, shape, memory, ctypes.byref(ctypes.c_float(step))))
    assert cuda.cuCtxSynchronize() == 0
    print(f"step {step}/4", flush=True)
    time.sleep(0.05)
