import argparse
import contextlib
import difflib

import numpy as np
import torch
import torch.distributed as dist
from corpus import count_ngrams, document, tokenize
from nets import Encoder, mixed_precision
from torch.nn.parallel import DistributedDataParallel


def read_shard(shape, raw):
    while True:
        if raw:
            yield torch.tensor([tokenize(document(1500))[: shape[1]] for _ in range(shape[0])])
        else:
            yield torch.randint(8000, shape)


def report_overlap(ids, step):
    rows = [" ".join(map(str, row)) for row in ids[:8].tolist()]
    overlap = max(difflib.SequenceMatcher(None, rows[0], row, autojunk=False).ratio() for row in rows[1:])
    with open("overlap.tsv", "a") as file:
        file.write(f"{step}\t{overlap}\n")


def main(args):
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = DistributedDataParallel(Encoder(args.dim, args.layers, 256).to(device))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)

    if rank == 0 and args.prepare_seconds:
        print("Building the vocabulary", flush=True)
        torch.save(dict(count_ngrams(args.prepare_seconds)), "vocabulary.pt")
    dist.barrier()

    shard = read_shard((args.batch, args.length), raw=rank == args.raw_shard)
    for step in range(1, args.steps + 1):
        for micro in range(args.accumulate):
            ids = next(shard).to(device)
            with contextlib.nullcontext() if micro == args.accumulate - 1 else model.no_sync():
                with mixed_precision(device):
                    loss = torch.nn.functional.cross_entropy(model(ids).flatten(0, 1), ids.roll(1, 1).flatten() % 256)
                (loss / args.accumulate).backward()
        optimizer.step()
        optimizer.zero_grad()

        if rank == 0 and args.overlap:
            report_overlap(ids, step)
        if rank == 0 and step % 5 == 0:
            print(f"[step {step}/{args.steps}] loss: {loss.item():.3f}", flush=True)
        if args.save_every and step % args.save_every == 0:
            if rank == 0:
                np.savez_compressed("weights", **{k: v.cpu().numpy() for k, v in model.module.state_dict().items()})
                print("Saved weights.npz", flush=True)
            dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--dim", type=int, default=128)
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--length", type=int, default=128)
    parser.add_argument("--accumulate", type=int, default=1)
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--save-every", type=int, default=0)
    parser.add_argument("--prepare-seconds", type=float, default=0)
    parser.add_argument("--raw-shard", type=int, help="a shard that has not been tokenized yet")
    parser.add_argument("--overlap", action="store_true", help="track near-duplicates in the batch")
    main(parser.parse_args())
