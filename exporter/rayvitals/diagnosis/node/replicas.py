"""A Serve replica that its controller stops as unhealthy. To the replica's own node, that is a ray.kill."""

from rayvitals.causes import Cause, Component
from rayvitals.diagnosis.node import symptoms
from rayvitals.diagnosis.node.incident_log import IncidentLog
from rayvitals.diagnosis.node.state import Draft
from rayvitals.facts import ReplicaUnhealthy
from rayvitals.incident import Evidence
from rayvitals.node import Node

#: An error in a replica is of its last health check only if it came this shortly before the stop.
CHECK_SECONDS = 5.0


def on_unhealthy(log: IncidentLog, fact: ReplicaUnhealthy) -> None:
    is_here = fact.node_id == log.node.node_id
    replica = log.state.processes.get(fact.pid or 0) if is_here else None
    raised = None
    if replica is not None:
        symptoms.settle(log, replica)
        latest = log.state.incident(replica.incident_id)
        in_time = fact.time - replica.incident_time < CHECK_SECONDS
        raised = latest if latest and in_time and latest.cause is Cause.HEALTH_CHECK_FAILED else None
    said = f"{fact.failures} health checks in a row raised, or had no answer within {fact.timeout:g} s"
    draft = Draft(
        cause=Cause.HEALTH_CHECK_FAILED,
        summary=f"Serve stopped a replica of {fact.workload} (pid {fact.pid}) that failed its health check.",
        evidence=(Evidence(fact.source, said), *(raised.evidence if raised else ())),
        where=raised.where if raised else None,
        dedup_key=f"{fact.workload} {fact.node_id}",
        fold_at_once=True,
        component=Component.WORKER,
        pid=fact.pid,
        worker_id=fact.worker_id,
        owner=fact.owner,
        workload=fact.workload,
        other_node=None if is_here else Node(log.node.session, fact.node_id or "", fact.ip or "", ""),
    )
    log.report(replica, draft, fact.time)
