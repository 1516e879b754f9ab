"""Whose a process's memory is."""

from rayvitals.causes import Component
from rayvitals.diagnosis.node.memory.history import Whose
from rayvitals.diagnosis.node.state import ProcessRecord
from rayvitals.masking import mask


def whose(process: ProcessRecord) -> Whose:
    job = process.submission_id or process.job_id
    if process.component is Component.DRIVER:
        return Whose("driver", job, process.labels, f"{job} driver")
    if process.component is not Component.WORKER:
        return Whose(process.component.value, workload_key=process.component.value)
    name = mask(process.work() or "worker")[:120]
    # A worker that runs tasks changes its name, and keeps its memory.
    lasting = name if process.is_actor or process.workload else "tasks"
    return Whose(name, job, process.labels, f"{job} {lasting}")
