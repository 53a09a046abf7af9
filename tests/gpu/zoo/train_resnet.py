import argparse
import os

import torch
import torch.distributed as dist
import torchvision
from torch.nn.parallel import DistributedDataParallel


def parse_args():
    parser = argparse.ArgumentParser(description="ImageNet training on synthetic images")
    parser.add_argument("-a", "--arch", default="resnet50")
    parser.add_argument("-b", "--batch-size", type=int, default=384, help="images per GPU")
    parser.add_argument("--crop", type=int, default=224)
    parser.add_argument("--iters", type=int, default=3)
    return parser.parse_args()


def main(args):
    model = torchvision.models.get_model(args.arch, weights=None)
    local_rank = int(os.environ["LOCAL_RANK"])
    torch.cuda.set_device(local_rank)
    dist.init_process_group("nccl")
    model = DistributedDataParallel(model.cuda(), device_ids=[local_rank])
    criterion = torch.nn.CrossEntropyLoss(label_smoothing=0.1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, weight_decay=1e-4)

    for i in range(args.iters):
        images = torch.randn(args.batch_size, 3, args.crop, args.crop, device="cuda")
        target = torch.randint(1000, (args.batch_size,), device="cuda")
        loss = criterion(model(images), target)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if dist.get_rank() == 0:
            print(f"[{i + 1}/{args.iters}] loss {loss.item():.3f}", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main(parse_args())
