"""A torch backend named "lazy" that connects at its first collective, as NCCL does. gloo carries the data."""

import functools

import torch.distributed as dist


class LazyGroup(dist.ProcessGroup):
    def __init__(self, store, rank, size, timeout):
        super().__init__(rank, size)
        self.connected = functools.cache(lambda: dist.ProcessGroupGloo(store, rank, size, timeout))
        self.known_as = ""

    def getBackendName(self):
        return "lazy"

    def _set_group_name(self, name):
        self.known_as = name

    @property
    def group_name(self):
        return self.known_as


def _forward(name):
    return lambda self, *args, **options: getattr(self.connected(), name)(*args, **options)


for _name in ("allgather", "allreduce", "barrier", "broadcast", "_allgather_base"):
    setattr(LazyGroup, _name, _forward(_name))
LazyGroup.all_gather_single = LazyGroup._allgather_base

# NCCL has no Python frames, so a rank that waits for it stands in one of torch's own modules.
__name__ = "torch.distributed.lazy_backend"
dist.Backend.register_backend("lazy", LazyGroup, devices=["cpu"])
