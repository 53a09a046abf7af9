import click
import lightning as L
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Enhancer(L.LightningModule):
    def __init__(self, channels=128, layers=24):
        super().__init__()
        self.pre = nn.Conv1d(1, channels, 7, padding=3)
        self.convs = nn.ModuleList(nn.Conv1d(channels, channels, 3, padding=1) for _ in range(layers))
        self.post = nn.Conv1d(channels, 1, 7, padding=3)

    def forward(self, audio):
        x = self.pre(audio)
        for conv in self.convs:
            x = x + conv(nn.functional.silu(x))
        return self.post(x)

    def training_step(self, batch, batch_idx):
        (audio,) = batch
        loss = nn.functional.mse_loss(self(audio + 0.05 * torch.randn_like(audio)), audio)
        self.log("train_loss", loss, prog_bar=True)
        return loss

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=2e-4)


@click.command()
@click.option("--batch_size", default=16, show_default=True)
@click.option("--accumulate_grad_batches", default=1)
@click.option("--max_steps", default=2)
def main(batch_size, accumulate_grad_batches, max_steps):
    clips = TensorDataset(torch.rand(1536, 1, 16384) - 0.5)
    trainer = L.Trainer(
        accelerator="gpu",
        devices=1,
        precision="bf16-mixed",
        max_steps=max_steps,
        accumulate_grad_batches=accumulate_grad_batches,
        logger=False,
        enable_checkpointing=False,
    )
    trainer.fit(Enhancer(), DataLoader(clips, batch_size=batch_size, shuffle=True))


if __name__ == "__main__":
    main()
