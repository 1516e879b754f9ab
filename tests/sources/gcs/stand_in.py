"""A real gRPC server that answers with Ray's own message classes. test_pending.py has a real GCS."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
from ray.core.generated import autoscaler_pb2
from ray.core.generated import gcs_service_pb2 as service

NODE_ID, JOB_ID, OTHER_JOB_ID = b"n" * 28, bytes.fromhex("01000000"), bytes.fromhex("02000000")


@contextmanager
def serving(answer, credentials=None):
    """Yields its address. `answer` gets the method's name, the request and gRPC's context."""

    class Handler(grpc.GenericRpcHandler):
        def service(self, call):
            name = call.method.rpartition("/")[2]
            return grpc.unary_unary_rpc_method_handler(
                lambda request, context: answer(name, request, context)
            )

    server = grpc.server(ThreadPoolExecutor(2), [Handler()])
    where = "127.0.0.1:0"
    port = server.add_secure_port(where, credentials) if credentials else server.add_insecure_port(where)
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(0).wait()


class Tables:
    """One node whose one GPU is taken, and two jobs."""

    def __init__(self):
        self.nodes = [
            {"node_id": NODE_ID, "node_manager_address": "192.0.2.1", "resources_total": {"GPU": 1}}
        ]
        self.demands, self.groups, self.placed, self.actors, self.tasks = [], [], [], [], []
        self.autoscaling, self.first_autoscaler = {}, None
        self.jobs = [{"job_id": JOB_ID}, {"job_id": OTHER_JOB_ID}]
        self.asked = []

    def wait(self, count=1, kind="ready", **shape):
        self.demands = [{"shape": shape, f"num_{kind}_requests_queued": count}]

    def add_task(self, state, at, job=JOB_ID, **resources):
        info = {"name": "step", "required_resources": resources}
        updates = {"node_id": NODE_ID, "state_ts_ns": {1: int(at * 1e9)}}
        self.tasks.append(
            (state, {"task_id": b"t", "job_id": job, "task_info": info, "state_updates": updates})
        )

    def add_actor(self, at, **held):
        mapping = [{"name": name, "resource_ids": [{"quantity": amount}]} for name, amount in held.items()]
        about = {"job_id": OTHER_JOB_ID, "node_id": NODE_ID, "class_name": "Holder", "state": "ALIVE"}
        self.actors.append({**about, "start_time": int(at * 1e3), "resource_mapping": mapping})

    def answer(self, method, request, _context=None):
        self.asked.append(name := method.rpartition("/")[2])
        return self._reply(name, request).SerializeToString()

    def _reply(self, name, request):
        match name:
            case "GetAllResourceUsage":
                load = {"resource_demands": self.demands}
                usage = {"batch": self.nodes, "resource_load_by_shape": load}
                usage["placement_group_load"] = {"placement_group_data": self.groups}
                return service.GetAllResourceUsageReply(resource_usage_data=usage)
            case "GetAllActorInfo":
                state = service.GetAllActorInfoRequest.FromString(request).filters.state
                actors = service.GetAllActorInfoReply(actor_table_data=self.actors).actor_table_data
                return service.GetAllActorInfoReply(actor_table_data=[a for a in actors if a.state == state])
            case "GetTaskEvents":
                filters = service.GetTaskEventsRequest.FromString(request).filters
                # In an older Ray the filter is the state's name alone.
                (wanted,) = getattr(filters, "state_filters", [filters])
                tasks = [task for state, task in self.tasks if state == wanted.state]
                return service.GetTaskEventsReply(events_by_task=tasks)
            case "GetAllPlacementGroup":
                return service.GetAllPlacementGroupReply(placement_group_table_data=self.placed)
            case "GetAllJobInfo":
                return service.GetAllJobInfoReply(job_info_list=self.jobs)
            case "GetClusterStatus":
                return autoscaler_pb2.GetClusterStatusReply(autoscaling_state=self.autoscaling)
            case "InternalKVGet":
                value = json.dumps(self.first_autoscaler).encode() if self.first_autoscaler else b""
                return service.InternalKVGetReply(value=value)
        return getattr(service, f"{name}Reply")()
