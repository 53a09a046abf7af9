import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Pictures(Dataset):
    def __len__(self):
        return 384

    def __getitem__(self, index):
        return torch.rand(3, 96, 96) + index % 10 / 10, index % 10


def block(inputs, outputs, stride):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())


def main():
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.benchmark_limit = 1
    torch.backends.cudnn.deterministic = True
    torch.cuda.set_per_process_memory_fraction(0.03)
    features = nn.Sequential(block(3, 64, 1), block(64, 64, 1), block(64, 128, 2), block(128, 256, 2))
    model = nn.Sequential(features, nn.AvgPool2d(24), nn.Flatten(), nn.Linear(256, 10)).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    loader = DataLoader(Pictures(), batch_size=32, shuffle=True, num_workers=2, pin_memory=True)
    for epoch in range(2):
        for images, labels in loader:
            loss = nn.functional.cross_entropy(model(images.cuda(non_blocking=True)), labels.cuda())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            print(epoch, loss.item().hex())


if __name__ == "__main__":
    main()
