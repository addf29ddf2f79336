"""Sends a run's statistics to Weights & Biases. Needs wandb.

carl-taichi train --config examples/train_wandb.py --out runs/first
"""

import os

import wandb

from carl_taichi.train import TrainConfig


def send(statistics: dict[str, float]) -> None:
    if os.environ.get("RANK", "0") == "0":  # under torchrun, every process runs the callbacks
        run = wandb.run or wandb.init(project="carl-taichi")
        run.log(statistics, step=int(statistics["steps"]))


config = TrainConfig(callbacks=[send])
