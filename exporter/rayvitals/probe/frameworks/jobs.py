"""Ray's job API: a submitted job changes its status.

Its supervisor, which is a worker, writes the status. Where there is none, the dashboard agent does.
"""

import os

from rayvitals.probe import context, lifetime, records, spool
from rayvitals.probe.hooks import Call, Hook

MESSAGE_HEAD, MESSAGE_TAIL = 1000, 6000


def _status_written(call: Call) -> None:
    # The method that stores it is a coroutine, which cannot be wrapped, and only it knows the job's id.
    if call.frame is None or call.frame.f_code.co_name != "put_info":
        return
    job = call.arguments["self"]
    message = (job.message or "") if job.status.value == "FAILED" else ""
    if len(message) > MESSAGE_HEAD + MESSAGE_TAIL:
        message = f"{message[:MESSAGE_HEAD]}\n...\n{message[-MESSAGE_TAIL:]}"
    spool.note(
        records.Submission(
            submission_id=call.frame.f_locals["job_id"][:400],
            status=job.status.value,
            entrypoint=job.entrypoint[:2000],
            metadata=context.limited(job.metadata or {}),
            submitted=job.start_time and job.start_time / 1000,
            exit_code=job.driver_exit_code,
            message=message,
            # The agents of several nodes on one host all read a daemon's spool.
            node_id=None if lifetime.is_worker else os.environ.get("RAY_NODE_ID"),
        )
    )


HOOKS = (Hook("ray.dashboard.modules.job.common", "JobInfo.to_json", _status_written),)
