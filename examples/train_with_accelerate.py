"""Swap NLSGD into an Accelerate loop: python examples/train_with_accelerate.py"""

import torch
from accelerate import Accelerator
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from nlgrad.torch import NLSGD

torch.manual_seed(0)
inputs = torch.randn(256, 8)
dataset = TensorDataset(inputs, inputs[:, :4].argmax(dim=1))
model = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 4))

optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
optimizer = NLSGD.from_sgd(optimizer)  # the swap, before prepare() wraps the optimizer

accelerator = Accelerator(gradient_accumulation_steps=2)
loader = DataLoader(dataset, batch_size=16, shuffle=True)
model, optimizer, loader = accelerator.prepare(model, optimizer, loader)

losses = []
for _ in range(4):
    for inputs, labels in loader:
        with accelerator.accumulate(model):
            loss = nn.functional.cross_entropy(model(inputs), labels)
            accelerator.backward(loss)
            optimizer.step()
            optimizer.zero_grad()
        losses.append(loss.item())
first_loss, last_loss = losses[0], losses[-1]
accelerator.print(f"The loss went from {first_loss:.3f} to {last_loss:.3f}.")
