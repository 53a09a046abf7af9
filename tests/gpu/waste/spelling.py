import argparse

import torch
from nets import Encoder

ap = argparse.ArgumentParser()
ap.add_argument("--dim", type=int, default=256)
ap.add_argument("--bs", type=int, default=32)
ap.add_argument("--chars", type=int, default=128)
ap.add_argument("--iters", type=int, default=100_000)
opt = ap.parse_args()


def levenshtein(a, b):
    row = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        previous, row = row, [i]
        for j, y in enumerate(b, 1):
            row.append(min(previous[j] + 1, row[-1] + 1, previous[j - 1] + (x != y)))
    return row[-1]


dev = "cuda" if torch.cuda.is_available() else "cpu"
model = Encoder(opt.dim, 2, 64, vocab=64).to(dev)
adam = torch.optim.Adam(model.parameters(), 3e-4)
error_rates = []

for _ in range(opt.iters):
    clean = torch.randint(64, (opt.bs, opt.chars), device=dev)
    typed = torch.where(torch.rand(clean.shape, device=dev) < 0.1, clean.roll(1, 1), clean)
    out = model(typed)
    loss = torch.nn.functional.cross_entropy(out.transpose(1, 2), clean)
    loss.backward()
    adam.step()
    adam.zero_grad()

    hyps, refs = out.argmax(-1).tolist(), clean.tolist()
    errors = sum(levenshtein(hyp, ref) for hyp, ref in zip(hyps, refs, strict=True))
    error_rates.append(errors / clean.numel())

torch.save({"model": model.state_dict(), "cer": error_rates}, "speller.pt")
