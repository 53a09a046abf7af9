import argparse

import torch
from transformers import GPT2Config, GPT2LMHeadModel

parser = argparse.ArgumentParser()
parser.add_argument("--batch-size", type=int, default=8)
parser.add_argument("--grad-accum", type=int, default=1)
parser.add_argument("--steps", type=int, default=2)
parser.add_argument("--lr", type=float, default=5e-5)
args = parser.parse_args()

config = GPT2Config(use_cache=False)
with torch.device("cuda"):
    model = GPT2LMHeadModel(config)
optimizer = torch.optim.AdamW(model.parameters(), lr=args.lr)


def get_batch():
    return torch.randint(config.vocab_size, (args.batch_size, config.n_positions), device="cuda")


for step in range(args.steps):
    for _ in range(args.grad_accum):
        tokens = get_batch()
        with torch.autocast("cuda", dtype=torch.bfloat16):
            loss = model(tokens, labels=tokens).loss
        (loss / args.grad_accum).backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    print(f"step {step}: loss {loss.item():.4f}")
