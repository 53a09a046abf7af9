import gc
from argparse import ArgumentParser

import lightning as L
import numpy as np
import torch
from nets import convnet
from torch.utils.data import DataLoader, Dataset


def spectrogram(size):
    wave = np.random.randn(48_000)
    room = np.random.randn(8000) * np.exp(-np.arange(8000) / 1000)
    wave = np.fft.irfft(np.fft.rfft(wave, 65_536) * np.fft.rfft(room, 65_536))[:48_000]
    frames = np.lib.stride_tricks.sliding_window_view(wave, 1024)[::360] * np.hanning(1024)
    power = np.log1p(np.abs(np.fft.rfft(frames)))
    return torch.tensor(power[:size, : 4 * size : 4], dtype=torch.float16)[None]


class Clips(Dataset):
    def __init__(self, count, size, cached):
        self.count, self.size = count, size
        self.cache = [spectrogram(size) for _ in range(36)] if cached else None

    def __len__(self):
        return self.count

    def __getitem__(self, i):
        return self.cache[i % 36] if self.cache else spectrogram(self.size), i % 12


class KeywordSpotter(L.LightningModule):
    def __init__(self, width, depth):
        super().__init__()
        self.net = convnet(1, width, depth, 12)
        self.hits = []

    def training_step(self, batch, batch_idx):
        x, y = batch
        loss = torch.nn.functional.cross_entropy(self.net(x.float()), y)
        self.log("train_loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch, batch_idx):
        x, y = batch
        self.hits += (self.net(x.float()).argmax(1) == y).tolist()

    def on_validation_epoch_end(self):
        hits, self.hits = np.array(self.hits), []
        resampled = [np.random.choice(hits, len(hits)).mean() for _ in range(10_000)]
        print(f"accuracy {hits.mean():.3f} +- {2 * np.std(resampled):.3f}", flush=True)

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=3e-4)


class FreeMemory(L.Callback):
    def on_train_batch_end(self, *args):
        gc.collect()
        torch.cuda.empty_cache()


if __name__ == "__main__":
    parser = ArgumentParser()
    parser.add_argument("--width", type=int, default=512)
    parser.add_argument("--depth", type=int, default=8)
    parser.add_argument("--size", type=int, default=128)
    parser.add_argument("--batch_size", type=int, default=64)
    parser.add_argument("--num_workers", type=int, default=0)
    parser.add_argument("--train_batches", type=int, default=20_000)
    parser.add_argument("--val_batches", type=int, default=0)
    parser.add_argument("--cached", action="store_true")
    parser.add_argument("--free_memory", action="store_true")
    args = parser.parse_args()

    def clips(batches):
        data = Clips(batches * args.batch_size, args.size, args.cached)
        return DataLoader(data, batch_size=args.batch_size, num_workers=args.num_workers)

    trainer = L.Trainer(
        max_epochs=100,
        precision="bf16-mixed" if torch.cuda.is_available() else "32-true",
        callbacks=[L.pytorch.callbacks.TQDMProgressBar(), *([FreeMemory()] if args.free_memory else [])],
        limit_val_batches=args.val_batches,
        num_sanity_val_steps=0,
        logger=False,
        enable_checkpointing=False,
    )
    model = KeywordSpotter(args.width, args.depth)
    trainer.fit(model, clips(args.train_batches), clips(args.val_batches or 1))
