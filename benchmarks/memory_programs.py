"""Healthy programs that need no Ray, and so can be recorded for long. Each runs until it is stopped.

python benchmarks/memory_programs.py NAME FOLDER
"""

import collections
import functools
import itertools
import random
import sys
import time
from pathlib import Path

import numpy as np

MB = 10**6


def training(folder):
    """Adam and checkpoints. In each epoch, the DataLoader's children copy the strings that they read."""
    import torch

    torch.set_num_threads(1)
    texts = [f"sample {number} " * 20 for number in range(600_000)]
    model = torch.nn.Sequential(torch.nn.Linear(1024, 1024), torch.nn.ReLU(), torch.nn.Linear(1024, 1))
    optimizer = torch.optim.Adam(model.parameters())
    loader = torch.utils.data.DataLoader(
        texts, 6000, num_workers=2, collate_fn=lambda batch: sum(map(len, batch))
    )
    while True:
        for _ in loader:
            model(torch.randn(8, 1024)).sum().backward()
            optimizer.step()
            time.sleep(1)
        torch.save(optimizer.state_dict(), folder / "checkpoint.pt")


def dataframes(folder):
    """Gathers a day's tables, aggregates them and writes Parquet."""
    import pandas as pd

    for day in itertools.count():
        tables = []
        for _ in range(random.randint(20, 40)):
            tables.append(pd.DataFrame(np.random.rand(100_000, 8)).assign(key=day))
            time.sleep(1)
        pd.concat(tables).groupby("key").mean().rename(columns=str).to_parquet(folder / "day.parquet")


def model_load(folder):
    """Loads half-precision shards for four minutes, as from a slow network disk, and then serves."""
    import torch

    torch.set_num_threads(1)
    torch.save(torch.ones(2 * MB, dtype=torch.bfloat16), folder / "shard.pt")
    layers = []
    for _ in range(120):
        layers.append(torch.load(folder / "shard.pt").float())
        time.sleep(2)
    while True:
        (random.choice(layers) * 2).sum()
        time.sleep(1)


def lru_cache(folder):
    """Some requests are far more common than others."""
    embed = functools.lru_cache(500)(lambda key: np.full(MB, key % 256, "u1"))
    while True:
        embed(int(random.expovariate(1 / 150)))
        time.sleep(0.2)


def replay_buffer(folder):
    """It takes five minutes to fill, and then drops its oldest episodes."""
    episodes = collections.deque(maxlen=300)
    while True:
        episodes.append(np.ones(random.randint(MB, 3 * MB), "u1"))
        time.sleep(1)


PROGRAMS = {each.__name__: each for each in (training, dataframes, model_load, lru_cache, replay_buffer)}

if __name__ == "__main__":
    PROGRAMS[sys.argv[1]](Path(sys.argv[2]))
