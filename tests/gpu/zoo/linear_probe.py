import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

CACHE, DIM = "features.bin", 1024


def write_features(count):
    np.random.default_rng(0).random((count, DIM), dtype=np.float32).tofile(CACHE)


class CachedFeatures(Dataset):
    def __init__(self):
        self.rows = np.memmap(CACHE, dtype=np.float32, mode="r").reshape(-1, DIM)

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        row = np.array(self.rows[index])
        return torch.from_numpy(row), index % 10


write_features(2048)
train_set = CachedFeatures()
write_features(512)
val_set = CachedFeatures()

probe = torch.nn.Linear(DIM, 10).cuda()
optimizer = torch.optim.SGD(probe.parameters(), lr=0.01)
for x, y in DataLoader(train_set, batch_size=64, num_workers=2):
    loss = torch.nn.functional.cross_entropy(probe(x.cuda()), y.cuda())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
with torch.no_grad():
    hits = [probe(x.cuda()).argmax(1).cpu() == y for x, y in DataLoader(val_set, batch_size=64)]
print("accuracy", torch.cat(hits).float().mean().item())
