"""Healthy Ray jobs whose memory moves a lot. They pause often, so that several fit on two cores.

python benchmarks/memory_jobs.py ADDRESS NAME SECONDS FOLDER
"""

import collections
import functools
import random
import sys
import time
from pathlib import Path

import numpy as np
import ray

MB = 10**6


def train(seconds, folder):
    """DDP with Adam and checkpoints. The DataLoader's children copy a list of strings as they read it."""
    from ray.train import RunConfig, ScalingConfig
    from ray.train.torch import TorchTrainer

    def loop():
        import ray.train.torch
        import torch

        texts = [f"sample {number} " * 20 for number in range(500_000)]
        layers = [torch.nn.Linear(2048, 2048) for _ in range(2)]
        model = ray.train.torch.prepare_model(torch.nn.Sequential(*layers))
        optimizer = torch.optim.Adam(model.parameters())
        loader = torch.utils.data.DataLoader(
            texts, 10_000, shuffle=True, num_workers=2, collate_fn=lambda batch: sum(map(len, batch))
        )
        for step in range(0, seconds, len(loader)):
            for _ in loader:
                model(torch.randn(4, 2048)).sum().backward()
                optimizer.step()
                time.sleep(0.7)
            torch.save(optimizer.state_dict(), f"{folder}/{step}-{ray.train.get_context().get_world_rank()}")

    scaling = ScalingConfig(num_workers=2)
    TorchTrainer(loop, scaling_config=scaling, run_config=RunConfig(storage_path=folder)).fit()


def data(seconds, folder):
    """Reads, transforms, sorts and writes Parquet, again and again."""

    def widen(batch):
        time.sleep(2)
        return batch | {f"feature{number}": np.random.rand(len(batch["id"])) for number in range(8)}

    ray.data.range(2_000_000, override_num_blocks=12).write_parquet(f"{folder}/in")
    for number in _rounds(seconds):
        rows = ray.data.read_parquet(f"{folder}/in").map_batches(widen, batch_size=None)
        rows.sort("feature0").write_parquet(f"{folder}/out{number % 2}", mode="overwrite")


def tune(seconds, folder):
    """One trial after another, each with a bigger model than the last and a history that it keeps."""
    from ray import tune

    def trial(config):
        weights, history = np.ones(config["megabytes"] * MB, "u1"), []
        for _ in range(15):
            history.append(np.ones(4 * MB, "u1"))
            tune.report({"loss": float(weights[0]) / len(history)})
            time.sleep(1)

    space = {"megabytes": tune.grid_search([50 * (1 + number) for number in range(seconds // 22)])}
    limits = tune.TuneConfig(max_concurrent_trials=1)
    tune.Tuner(
        trial, param_space=space, tune_config=limits, run_config=tune.RunConfig(storage_path=folder)
    ).fit()


def serve(seconds, folder):
    """A deployment with an LRU cache, under requests of which some are far more common than others."""
    from ray import serve

    @serve.deployment
    class Embedder:
        def __init__(self):
            self.embed = functools.lru_cache(400)(lambda key: np.full(MB, key % 256, "u1"))

        def __call__(self, key):
            return int(self.embed(key)[0])

    handle, chance = serve.run(Embedder.bind()), random.Random(1)
    for _ in _rounds(seconds):
        handle.remote(int(chance.expovariate(1 / 120))).result()
        time.sleep(0.1)


def rl(seconds, folder):
    """Rollouts fill a bounded replay buffer, and a learner gathers and drops a large batch at each step."""

    @ray.remote
    class ReplayBuffer:
        def __init__(self):
            self.episodes = collections.deque(maxlen=80)

        def add(self, episode):
            self.episodes.append(episode.copy())

    @ray.remote
    class Learner:
        def __init__(self):
            self.batch = []

        def add(self, episode):
            self.batch = [*self.batch, np.tile(episode, 4)] if len(self.batch) < 25 else []

    rollout = ray.remote(lambda: np.ones(5 * MB, "u1"))
    takers = ReplayBuffer.remote(), Learner.remote()
    for _ in _rounds(seconds):
        episode = rollout.remote()
        ray.get([taker.add.remote(episode) for taker in takers])
        time.sleep(1)


def load(seconds, folder):
    """Loads half-precision shards at the pace of a slow network disk, widens them, and then serves."""

    @ray.remote
    class Model:
        def load(self):
            import torch

            torch.save(torch.ones(3 * MB, dtype=torch.bfloat16), shard := Path(folder, "shard.pt"))
            self.layers = []
            for _ in _rounds(seconds * 0.65):
                self.layers.append(torch.load(shard).float())
                time.sleep(1)

        def answer(self):
            return float((self.layers[0] * 2).sum())

    model = Model.remote()
    ray.get(model.load.remote())
    for _ in _rounds(seconds * 0.3):
        ray.get(model.answer.remote())
        time.sleep(1)


def _rounds(seconds):
    end, number = time.monotonic() + seconds, 0
    while time.monotonic() < end:
        yield (number := number + 1)


JOBS = {job.__name__: job for job in (train, data, tune, serve, rl, load)}

if __name__ == "__main__":
    address, name, seconds, folder = sys.argv[1:]
    Path(folder).mkdir()
    ray.init(address)
    JOBS[name](int(seconds), folder)
