"""Setup calls that need a GPU or vLLM. The stand-ins have the real ones' names and parameters."""

import pytest

C10D = """
    class ProcessGroup:
        def __init__(self, ranks): self.ranks = ranks
    class GroupMember: WORLD = None
    class _world: pg_names = {}
    def is_initialized(): return GroupMember.WORLD is not None
    def get_process_group_ranks(group): return group.ranks
    def get_backend(group): return "nccl"
    def init_process_group(backend=None, init_method=None, timeout=None, world_size=-1, rank=-1, store=None):
        GroupMember.WORLD = ProcessGroup(list(range(world_size)))
    def new_group(ranks=None, timeout=None, backend=None): ...
    def split_group(parent_pg=None, split_ranks=None, timeout=None, pg_options=None, group_desc=None):
        return next((ProcessGroup(ranks) for ranks in split_ranks if 1 in ranks), None)
    def barrier(group=None, async_op=False, device_ids=None):
        import ctypes
        ctypes.CDLL(None).puts(b"NCCL INFO Init timings")
    def destroy_process_group(group=None):
        print("destroying")
        if group is None:
            GroupMember.WORLD = None
"""
JOIN = """
import torch.distributed.distributed_c10d as c10d
c10d.init_process_group("nccl", "tcp://192.0.2.1:1", world_size=4, rank=1)
"""
STATELESS = """
    import types
    class StatelessProcessGroup:
        @staticmethod
        def create(host, port, rank, world_size, data_expiration_seconds=3600, store_timeout=300):
            store = types.SimpleNamespace(host=host, port=port)
            return types.SimpleNamespace(rank=rank, world_size=world_size, store=store)
"""
PYNCCL = """
    class PyNcclCommunicator:
        def __init__(self, group, device, library_path=None): ...
"""
VERL = """
    def stateless_init_process_group(master_address, master_port, rank, world_size, device):
        from vllm.distributed.device_communicators.pynccl import PyNcclCommunicator
        from vllm.distributed.utils import StatelessProcessGroup
        group = StatelessProcessGroup.create(master_address, master_port, rank, world_size)
        return PyNcclCommunicator(group, device)
"""
MANAGER = """
    class GroupManager:
        def create_collective_group(self, backend, world_size, rank, group_name): ...
        def destroy_collective_group(self, group_name): print("destroying")
"""


@pytest.fixture
def job(probed):
    for package in ("torch", "vllm", "verl", "ray"):
        probed.module(f"{package}/__init__.py")
    probed.module("torch/distributed/distributed_c10d.py", C10D)
    probed.module("vllm/distributed/utils.py", STATELESS)
    probed.module("vllm/distributed/device_communicators/pynccl.py", PYNCCL)
    probed.module("verl/utils/distributed.py", VERL)
    probed.module("ray/util/collective/collective.py", MANAGER)
    return probed


def places(job, kind):
    assert not job.records("hook_failed")
    return [(each["address"], each["ranks"], each["rank"], each["backend"]) for each in job.records(kind)]


@pytest.mark.parametrize(("split", "joined"), [([[0, 2], [1, 3]], [[1, 3]]), ([[0, 2]], [])])
def test_a_split_is_a_call_of_the_whole_parent(job, split, joined):
    assert job.run(f"{JOIN}c10d.split_group(split_ranks={split})").status == 0
    assert places(job, "setup_ended") == [("192.0.2.1:1", None, 1, "nccl")] * 2
    assert [each["ranks"] for each in job.records("member")] == joined


def test_only_the_worlds_first_barrier_is_timed(job):
    code = "c10d.barrier(c10d.ProcessGroup([0, 1]))\nfor _ in range(50): c10d.barrier()"
    assert job.run(JOIN + code).status == 0
    assert places(job, "setup_ended") == [("192.0.2.1:1", None, 1, "nccl")] * 2


@pytest.mark.parametrize(
    "world",
    [
        JOIN.replace("nccl", "gloo"),
        f"{JOIN}c10d.GroupMember.WORLD._get_sequence_number_for_group = lambda: 9\n",
    ],
    ids=["gloo", "NCCL after a collective"],
)
def test_a_barrier_in_a_world_that_has_connected_is_no_setup(job, world):
    assert job.run(f"{world}c10d.barrier()").status == 0
    assert len(places(job, "setup_ended")) == 1


def test_a_stateless_group_and_its_communicator_are_two_calls_of_one_group(job):
    code = """
        from vllm.distributed.utils import StatelessProcessGroup as Group
        from vllm.distributed.device_communicators.pynccl import PyNcclCommunicator
        PyNcclCommunicator(Group().create("192.0.2.9", 7, rank=2, world_size=3), device=0)
    """
    assert job.run_as_without_us(code).status == 0
    assert places(job, "setup_ended") == [("192.0.2.9:7", None, 2, name) for name in ("unknown", "nccl")]


def test_verls_stateless_group_is_one_call(job):
    code = "from verl.utils.distributed import *\nstateless_init_process_group('192.0.2.9', 7, 2, 3, 0)"
    assert job.run_as_without_us(code).status == 0
    assert places(job, "setup_ended") == [("192.0.2.9:7", None, 2, "nccl")]


@pytest.mark.parametrize(("level", "printed"), [("INFO", "NCCL INFO Init timings\n"), ("WARN", "")])
def test_nccls_timings_leave_the_c_buffer_as_the_call_ends(job, level, printed):
    # The script is run unbuffered, unlike Ray's workers.
    buffered = (
        "buffer = ctypes.create_string_buffer(4096)\n"
        "libc.setvbuf(ctypes.c_void_p.in_dll(libc, 'stdout'), buffer, 0, ctypes.c_size_t(4096))"
    )
    assert job.run(f"{buffered}{JOIN}c10d.barrier()\nos._exit(0)", NCCL_DEBUG=level).stdout == printed


@pytest.mark.parametrize(
    "clean_up",
    [
        f"{JOIN}clean_up = c10d.destroy_process_group",
        "from ray.util.collective.collective import GroupManager\n"
        "GroupManager().create_collective_group('nccl', 2, 0, 'pair')\n"
        "clean_up = lambda: GroupManager().destroy_collective_group('pair')",
    ],
    ids=["torch", "ray.util.collective"],
)
def test_a_cancel_that_comes_while_the_job_waits_for_us_does_not_skip_its_clean_up(job, clean_up):
    code = """
from rayvitals.probe import background
def cancelled(*args, run=background.run, **options):
    background.run = run
    raise KeyboardInterrupt
background.run = cancelled
try:
    clean_up()
except KeyboardInterrupt:
    print("cancelled")
"""
    assert job.run(clean_up + code).stdout == "destroying\ncancelled\n"
    assert len(places(job, "left")) == 1


def test_destroying_a_subgroup_does_not_leave_the_world(job):
    assert job.run(f"{JOIN}c10d.destroy_process_group(c10d.ProcessGroup([0, 1]))").status == 0
    assert places(job, "left") == []


def test_a_driver_leaves_ray_before_it_waits_for_us(job):
    job.module(
        "ray/_private/worker.py",
        """
        class global_worker: connected = True
        def connect(node): ...
        def disconnect():
            global_worker.connected = False
            print("disconnected")
        """,
    )
    code = """
        from ray._private.worker import disconnect
        from rayvitals.probe import background, lifetime
        lifetime.is_worker = False
        background.run = lambda *args, run=background.run, **more: (print("waiting"), run(*args, **more))
        disconnect(); disconnect()
    """
    assert job.run(code).stdout.split()[:3] == ["disconnected", "waiting", "disconnected"]
    assert len(job.records("disconnected")) == 1
