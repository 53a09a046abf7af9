"""A stand-in for CUDA's allocator, for jobs that run real PyTorch on the CPU. A job calls `fake_card.plug(MIB)`.

It counts the bytes of every tensor, fails as CUDA's allocator does past its size, and answers torch.cuda.memory_stats.
"""

import weakref

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

MIB = 1 << 20


class Card(TorchDispatchMode):
    def __init__(self, size):
        super().__init__()
        self.size, self.storages, self.allocated, self.peak, self.ever = size, set(), 0, 0, 0

    @classmethod
    def ignore_compile_internals(cls):
        return True

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        tensors = [each for each in tree_leaves(result) if type(each) is torch.Tensor and each.layout == torch.strided]
        storages = {each.untyped_storage().data_ptr(): each.untyped_storage() for each in tensors if each.is_cpu}
        new = {address: storage for address, storage in storages.items() if address not in self.storages}
        wanted = sum(storage.nbytes() for storage in new.values())
        if self.allocated + wanted > self.size:
            del result, tensors, storages, new
            raise torch.OutOfMemoryError(self.message(wanted))
        for address, storage in new.items():
            self.storages.add(address)
            weakref.finalize(storage, self.free, address, storage.nbytes()).atexit = False
        self.allocated += wanted
        self.ever += wanted
        self.peak = max(self.peak, self.allocated)
        return result

    def free(self, address, size):
        self.storages.discard(address)
        self.allocated -= size

    def message(self, wanted):
        held = f"{self.allocated / MIB:.2f} MiB"
        return (
            f"CUDA out of memory. Tried to allocate {wanted / MIB:.2f} MiB. GPU 0 has a total capacity of "
            f"{self.size / MIB:.2f} MiB of which {(self.size - self.allocated) / MIB:.2f} MiB is free. Including "
            f"non-PyTorch memory, this process has {held} memory in use. Of the allocated memory {held} is allocated "
            "by PyTorch, and 0 bytes is reserved by PyTorch but unallocated."
        )

    def stats(self, device=None):
        figures = {"current": self.allocated, "peak": self.peak, "allocated": self.ever}
        return {
            f"{kind}_bytes.all.{name}": size for kind in ("allocated", "reserved") for name, size in figures.items()
        }


def plug(mebibytes):
    card = Card(mebibytes * MIB)
    torch.cuda.memory_stats = card.stats
    card.__enter__()
