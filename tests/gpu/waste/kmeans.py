import sys

import numpy as np

count, rounds = (int(word) for word in sys.argv[1:3]) if len(sys.argv) > 1 else (100_000, 100_000)
points = np.random.rand(count, 64).astype(np.float32)
centres = points[:256].copy()
for i in range(rounds):
    nearest = ((centres**2).sum(1) - 2 * points @ centres.T).argmin(1)
    centres = np.stack([points[nearest == k].mean(0) if (nearest == k).any() else centres[k] for k in range(256)])
    print("round", i, "inertia", ((points - centres[nearest]) ** 2).sum())
