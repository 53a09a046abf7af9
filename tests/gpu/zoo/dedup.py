"""Counts the near duplicates in each shard of embeddings."""

import torch

SHARDS = {"news": 150_000, "forums": 168_000}


def load_embeddings(count):
    return torch.nn.functional.normalize(torch.randn(count, 256, device="cuda", dtype=torch.float16))


def count_duplicates(embeddings, threshold=0.9):
    similarity = embeddings @ embeddings.T
    similarity.fill_diagonal_(0)
    return (similarity.amax(1) > threshold).sum().item()


for shard, count in SHARDS.items():
    print(f"{shard}: {count_duplicates(load_embeddings(count))} near duplicates of {count}", flush=True)
