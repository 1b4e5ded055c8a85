"""Give NLSGD to Transformers' Trainer: python examples/train_with_transformers.py"""

import tempfile

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

from nlgrad.torch import NLSGD

torch.manual_seed(0)
config = GPT2Config(
    vocab_size=16, n_positions=8, n_embd=16, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0
)
model = GPT2LMHeadModel(config)
counting = (torch.randint(16, (256, 1)) + torch.arange(8)) % 16
dataset = [{"input_ids": tokens, "labels": tokens} for tokens in counting]

with tempfile.TemporaryDirectory() as folder:
    trainer = Trainer(
        model,
        # Decay comes from these arguments, and so do clipping to norm 1 and a linear schedule.
        TrainingArguments(folder, num_train_epochs=1, weight_decay=0.01, report_to="none"),
        train_dataset=dataset,
        # Their learning_rate does not reach the optimizer, so lr goes here.
        optimizer_cls_and_kwargs=(NLSGD, {"lr": 0.1, "momentum": 0.9, "pivot": "auto"}),
    )
    first_loss = trainer.evaluate(dataset)["eval_loss"]
    trainer.train()
    last_loss = trainer.evaluate(dataset)["eval_loss"]
print(f"The loss went from {first_loss:.3f} to {last_loss:.3f}.")
