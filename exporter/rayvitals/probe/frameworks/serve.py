"""Ray Serve: which job deployed a replica, and which replicas the controller stops as unhealthy.

To Ray, every replica is part of the job that happened to start Serve. Only the controller is told the job
that deployed it, so it leaves that in Ray's key-value store for the replicas, which may be on any node.
"""

import json
import sys
from typing import Any

from rayvitals.probe import context, records, spool
from rayvitals.probe.hooks import Call, Hook, Steps, attempt

NAMESPACE = "rayvitals"
GCS_SECONDS = 1.0
DEPLOYMENT_STATE = "ray.serve._private.deployment_state"

#: In the controller: the job that it last looked up, since an application has many deployments.
_last_deployer: dict[str, bytes] = {}


def note_replica(deployment: str) -> None:
    spool.note(records.Owner(**_deployer_of(deployment), overrides_ray=True))
    spool.note(records.Workload(name=deployment.replace(":", "/", 1)[:400]))


def _deployer_of(deployment: str) -> dict[str, Any]:
    def read() -> Any:
        gcs = context.ray_worker().gcs_client
        return json.loads(gcs.internal_kv_get(deployment.encode(), NAMESPACE.encode(), GCS_SECONDS))

    return attempt(read) or {}


def _deploy(call: Call) -> Steps:
    yield
    if call.error is None:
        deployment = f"{call.arguments['app_name']}:{call.arguments['deployment_name']}"
        attempt(_publish, deployment, call.result.deployer_job_id)


def _publish(deployment: str, job_id: str) -> None:
    gcs = context.ray_worker().gcs_client
    if job_id not in _last_deployer:
        _last_deployer.clear()
        deployer = {"job_id": job_id, "metadata": attempt(_metadata_of, gcs, job_id) or {}}
        _last_deployer[job_id] = json.dumps(deployer).encode()
    gcs.internal_kv_put(deployment.encode(), _last_deployer[job_id], True, NAMESPACE.encode(), GCS_SECONDS)


def _metadata_of(gcs: Any, job_id: str) -> dict[str, str]:
    (job,) = gcs.get_all_job_info(
        job_or_submission_id=job_id,
        skip_submission_job_info_field=True,
        skip_is_running_tasks_field=True,
        timeout=GCS_SECONDS,
    ).values()
    return context.limited(job.config.metadata)


def _is_unhealthy(_: object, replica: object, *args: object, **kwargs: object) -> bool:
    return getattr(replica, "_healthy", True) is False


def _stop_unhealthy(call: Call) -> None:
    replica = call.arguments["self"]
    failures = replica._consecutive_health_check_failures
    # A replica that has crashed is unhealthy at once, and its own node reports the crash.
    if failures < sys.modules[DEPLOYMENT_STATE].REPLICA_HEALTH_CHECK_UNHEALTHY_THRESHOLD:
        return
    app, name = replica._deployment_id.app_name, replica._deployment_id.name
    spool.note(
        records.ReplicaUnhealthy(
            **_deployer_of(f"{app}:{name}"),
            workload=f"{app}/{name}"[:400],
            failures=failures,
            timeout=replica.health_check_timeout_s,
            pid=replica.pid,
            worker_id=replica.worker_id,
            node_id=replica.node_id,
            ip=replica.node_ip,
        )
    )


HOOKS = (
    Hook("ray.serve._private.deploy_utils", "deploy_args_to_deployment_info", _deploy),
    Hook(DEPLOYMENT_STATE, "ActorReplicaWrapper.graceful_stop", _stop_unhealthy, when=_is_unhealthy),
)
