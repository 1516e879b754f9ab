"""The probe around real torch, in one worker-like process with a one-rank gloo group."""

import pytest

from tests.probe.probed import Probed

JOB = """
    import inspect, pickle, warnings
    import torch, torch.distributed as dist
    from ray import cloudpickle
    from ray.train.torch import config
    from ray.train.v2._internal.exceptions import UserExceptionWithTraceback
    from ray.util.collective.collective import GroupManager
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
    from torch.nn.parallel import DistributedDataParallel

    def attempt(name, action):
        try:
            print(name, repr(action()))
        except Exception as error:
            print(name, "raised", type(error).__name__, str(error)[:80].splitlines())

    def model():
        torch.manual_seed(0)
        return torch.nn.Linear(2, 1)

    def train(wrapped):
        for _ in range(3):
            loss = wrapped(torch.ones(2)).sum()
            loss.backward()
        return loss.item()

    def step(x):
        scale = 2 if torch.cuda.is_available() or not dist.is_initialized() else dist.get_world_size() + 2
        return x * scale + len(os.environ.get("UNSET", ""))

    def places_of_warnings():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            DistributedDataParallel(model(), check_reduction=True)
        return [os.path.basename(warning.filename) for warning in caught]

    def compiled(function):
        return torch.compile(function, fullgraph=True, backend="eager")(torch.ones(1)).item()

    wrapped = [dist.init_process_group, dist.new_group, dist.destroy_process_group, fully_shard]
    wrapped += [DistributedDataParallel.__init__, FullyShardedDataParallel.__init__]
    wrapped += [dist.barrier, dist.distributed_c10d.split_group, init_device_mesh]
    wrapped += [torch.cuda.is_available, torch.cuda._lazy_init]
    wrapped += [config._setup_torch_process_group, UserExceptionWithTraceback.__init__]
    wrapped += [GroupManager.create_collective_group, GroupManager.destroy_collective_group]
    store = f"file://{os.getcwd()}/store{os.getpid()}"

    attempt("pickled", lambda: b"rayvitals" in cloudpickle.dumps(lambda: wrapped))
    attempt("unpickled", lambda: pickle.loads(cloudpickle.dumps(wrapped)) == wrapped)
    attempt("signatures", lambda: [list(inspect.signature(each).parameters) for each in wrapped])
    attempt("arguments", lambda: [inspect.getfullargspec(each)[:3] for each in wrapped])
    attempt("cuda", lambda: torch.ones(1, device="cuda"))
    attempt("nccl", lambda: dist.init_process_group("nccl", store + "n", rank=0, world_size=1))
    attempt("gloo", lambda: dist.init_process_group("gloo", store, rank=0, world_size=1))
    attempt("subgroup", lambda: dist.new_group([0]).size())
    attempt("compiled", lambda: compiled(step))
    attempt("ddp", lambda: train(DistributedDataParallel(model())))
    attempt("warnings", places_of_warnings)
    attempt("compiled_ddp", lambda: train(torch.compile(DistributedDataParallel(model()), backend="eager")))
    attempt("fsdp", lambda: train(FullyShardedDataParallel(model(), device_id=torch.device("cpu"))))
    attempt("fsdp2", lambda: train(fully_shard(model(), mesh=init_device_mesh("cpu", (1,)))))
    attempt("destroyed", dist.destroy_process_group)
"""


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    probed = Probed(tmp_path_factory.mktemp("torch"))
    env = {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    return probed, probed.run(JOB, switch=None, **env), probed.run(JOB, **env)


def results(outcome):
    assert outcome.status == 0, outcome.stderr
    return dict(line.split(" ", 1) for line in outcome.stdout.splitlines() if not line.startswith("["))


def test_every_result_and_error_is_as_without_us(job):
    _, without, watched = job
    assert results(watched) == results(without)
    assert [name for name, result in results(watched).items() if "raised" in result] == ["cuda", "nccl"]


def test_ddp_keeps_its_arguments_and_warns_about_the_jobs_line(job):
    found = results(job[2])
    assert "find_unused_parameters" in found["arguments"]
    assert "default_worker.py" in found["warnings"]


def test_compiling_a_full_graph_and_pickling_work(job):
    found = results(job[2])
    assert (found["compiled"], found["pickled"], found["unpickled"]) == ("3.0", "False", "True")


def test_each_setup_is_timed_once_and_training_steps_add_nothing(job):
    probed = job[0]
    ended = [
        (note["backend"], note["phase"], note["ranks"], note["ok"]) for note in probed.records("setup_ended")
    ]
    assert ended == [
        ("nccl", "rendezvous", None, False),
        ("gloo", "rendezvous", None, True),
        ("gloo", "rendezvous", [0], True),
        *[("gloo", "model_wrap", None, True)] * 4,
        # The device mesh, `fully_shard` and the first forward.
        ("gloo", "rendezvous", None, True),
        *[("gloo", "model_wrap", None, True)] * 2,
    ]
    began = probed.records("setup_began")
    assert len(began) == len(ended)
    assert (began[-2]["model_device"], began[-2]["settings"]["GLOO_SOCKET_IFNAME"]) == ("cpu", "lo")
    assert (len(probed.records("left")), probed.records("hook_missing")) == (1, [])


def test_asking_for_cuda_without_a_device_is_one_failed_attempt(job):
    (attempt,) = job[0].records("device_init")
    assert "default_worker.py" in attempt["error"]["where"]
