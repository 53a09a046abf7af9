import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

NUM_CLASSES = 21


class Scenes(Dataset):
    def __len__(self):
        return 96

    def __getitem__(self, index):
        rng = torch.Generator().manual_seed(index)
        image, mask = torch.rand(3, 64, 64, generator=rng), torch.randint(NUM_CLASSES, (64, 64), generator=rng)
        if index % 60 == 59:
            mask[:, :2] = 255
        return image, mask


def main():
    model = nn.Sequential(nn.Conv2d(3, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU(), nn.Conv2d(32, NUM_CLASSES, 1))
    model.cuda()
    criterion = nn.CrossEntropyLoss()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    running = 0.0
    for images, masks in DataLoader(Scenes(), batch_size=8, num_workers=2, pin_memory=True):
        logits = model(images.cuda(non_blocking=True))
        loss = criterion(logits, masks.cuda(non_blocking=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        running += loss.item()
    print("epoch loss", running)


if __name__ == "__main__":
    main()
