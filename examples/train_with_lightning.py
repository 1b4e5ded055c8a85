"""Swap NLSGD into a Lightning module: python examples/train_with_lightning.py"""

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from nlgrad.torch import NLSGD


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 4))

    def training_step(self, batch):
        inputs, labels = batch
        return nn.functional.cross_entropy(self.layers(inputs), labels)

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), lr=0.1, momentum=0.9)
        optimizer = NLSGD.from_sgd(optimizer)  # the swap, before the scheduler is built
        scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, self.trainer.max_epochs)
        return [optimizer], [scheduler]


torch.manual_seed(0)
inputs = torch.randn(256, 8)
labels = inputs[:, :4].argmax(dim=1)
model = Classifier()


def loss():
    return model.training_step((inputs, labels)).item()


first_loss = loss()
trainer = lightning.Trainer(
    max_epochs=4, gradient_clip_val=1.0, devices=1, logger=False, enable_checkpointing=False
)
trainer.fit(model, DataLoader(TensorDataset(inputs, labels), batch_size=32, shuffle=True))
last_loss = loss()
print(f"The loss went from {first_loss:.3f} to {last_loss:.3f}.")
