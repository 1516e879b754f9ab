"""Whose work a worker does, with a stand-in for Ray's function manager."""

import pytest

FUNCTION_MANAGER = """
    import types
    class FunctionActorManager:
        def __init__(self, is_actor):
            self._worker = types.SimpleNamespace(actor_id=types.SimpleNamespace(is_nil=lambda: not is_actor))
        def load_actor_class(self, job_id, actor_creation_function_descriptor): ...
        def fetch_and_register_remote_function(self, key): ...
"""
LOADS = """
    import types
    from ray._private.function_manager import FunctionActorManager
    manager = FunctionActorManager(is_actor={})
    for name in ("ServeReplica:shop:Front", "ServeReplica:shop:Model"):
        manager.load_actor_class(None, types.SimpleNamespace(class_name=name, module_name="ray.serve"))
"""


@pytest.mark.parametrize(("is_actor", "workloads"), [(True, ["shop/Front"]), (False, [])])
def test_holding_a_handle_to_a_replica_does_not_make_a_worker_that_replica(probed, is_actor, workloads):
    probed.fake_ray()
    probed.module("ray/_private/function_manager.py", FUNCTION_MANAGER)
    outcome = probed.run(LOADS.format(is_actor))
    assert outcome.status == 0, outcome.stderr
    assert [record["name"] for record in probed.records("workload")] == workloads
