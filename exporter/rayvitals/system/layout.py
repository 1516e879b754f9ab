"""Where our files lie in a Ray session folder. Shared with the probe, so standard library only."""

import os

#: Under the session folder: spools, locks and the agent's state. Journals are under `logs`.
WORK = "rayvitals"
SPOOL = "spool"
PROGRESS = "progress"
#: Each agent answers `rayvitals stacks` on a pipe in here that has its node's id for a name.
PIPES = "pipes"
#: Names the file in which the processes under `rayvitals run` note their sessions and jobs.
RUN_NOTES = "RAYVITALS_RUN_NOTES"
#: Tells a new Python which worker it descends from.
FAMILY = "RAYVITALS_FAMILY"
SHARED_MEMORY = "/dev/shm"


def spare_spool_name(session: str, node_id: str) -> str:
    """A folder in shared memory that takes records while the session's disk is full."""
    return f"rayvitals-{session}-{node_id[:16]}"


def progress_name(node_id: str, pid: int) -> str:
    """The file in which a rank's probe keeps its latest reading of its groups."""
    return f"{node_id}_{pid}"


def family_notes_stem(node_id: str, worker_pid: int | str) -> str:
    """In the spool folder, with a segment's number after it: the notes of a worker's descendants."""
    return f"family-{node_id}-{worker_pid}-"


def host_key() -> str:
    """Stands in for the node id in the spool name of a daemon that does not know its node."""
    name = os.uname().nodename if hasattr(os, "uname") else os.environ.get("COMPUTERNAME", "")
    return "host" + "".join(letter for letter in name if letter.isascii() and letter.isalnum())
