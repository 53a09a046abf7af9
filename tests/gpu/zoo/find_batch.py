import torch
from accelerate.utils import find_executable_batch_size
from torch import nn

torch.cuda.set_per_process_memory_fraction(2 * 2**30 / torch.cuda.get_device_properties(0).total_memory)


@find_executable_batch_size(starting_batch_size=65536)
def train(batch_size):
    print(f"trying batch size {batch_size}, allocated {torch.cuda.memory_allocated()}")
    torch.manual_seed(0)
    hidden = [layer for _ in range(6) for layer in (nn.Linear(1024, 1024), nn.GELU())]
    model = nn.Sequential(*hidden, nn.Linear(1024, 10)).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    for step in range(5):
        x = torch.randn(batch_size, 1024, device="cuda")
        loss = nn.functional.cross_entropy(model(x), x[:, :10].argmax(1))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        print(step, loss.item().hex())


train()
