import lightning as L
import torch
from torch import nn
from torch.utils.data import DataLoader


class AutoEncoder(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Dropout(0.1), nn.Linear(128, 8))
        self.decoder = nn.Sequential(nn.Linear(8, 128), nn.ReLU(), nn.Linear(128, 784))

    def reconstruction_loss(self, x):
        return nn.functional.mse_loss(self.decoder(self.encoder(x)), x)

    def training_step(self, batch, batch_idx):
        loss = self.reconstruction_loss(batch)
        print("train", self.global_step, loss.item().hex())
        return loss

    def validation_step(self, batch, batch_idx):
        self.log("val_loss", self.reconstruction_loss(batch))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=1e-3)


L.seed_everything(0)
train, val = torch.rand(640, 784).split([512, 128])
trainer = L.Trainer(accelerator="gpu", max_epochs=2, precision="16-mixed", logger=False, enable_progress_bar=False)
trainer.fit(AutoEncoder(), DataLoader(train, batch_size=64, shuffle=True), DataLoader(val, batch_size=64))
print("val", trainer.callback_metrics["val_loss"].item().hex())
