"""The snapshots of this host's nodes."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec
import psutil

from rayvitals.sources.stacks.py_spy import read_stack
from rayvitals.sources.stacks.snapshot import Sample, Snapshot
from rayvitals.sources.stacks.stack import Obstacle
from rayvitals.stacks.asking import ask_agent
from rayvitals.stacks.report import StacksError
from rayvitals.stacks.without_agent import look_directly
from rayvitals.system import layout


def ask_this_host(temp_dir: str, seconds: float) -> list[Snapshot]:
    session_dir = Path(temp_dir, "session_latest")
    try:
        # Only the name: the link holds Ray's own path, and a sidecar may mount the folder elsewhere.
        session_dir = Path(temp_dir, os.path.basename(os.readlink(session_dir)))
        if answers := _ask_agents(session_dir / layout.WORK / layout.PIPES, seconds):
            return list(map(_completed, answers))
        snapshot = look_directly(session_dir)
    except PermissionError as error:
        raise StacksError(f"the Ray in {temp_dir} is another user's. Run this as that user.") from error
    except OSError as error:
        message = f"there is no Ray session in {temp_dir}. If Ray keeps it elsewhere, give --temp-dir."
        raise StacksError(message) from error
    if not snapshot.samples:
        raise StacksError(f"no agent answers for {session_dir}, and no driver or worker of yours runs there.")
    return [snapshot]


def _ask_agents(pipes: Path, seconds: float) -> list[Snapshot]:
    answers = []
    with suppress(FileNotFoundError):
        for node_id in sorted(name for name in os.listdir(pipes) if name.isalnum()):
            try:
                answers.append(msgspec.json.decode(ask_agent(str(pipes), node_id, seconds), type=Snapshot))
            except PermissionError:
                raise
            except (OSError, msgspec.DecodeError):
                # A node that has ended leaves its pipe behind.
                continue
    return answers


def _completed(snapshot: Snapshot) -> Snapshot:
    # Under `ray job submit`, this command is itself a worker's child.
    others = (sample for sample in snapshot.samples if sample.target.pid != os.getpid())
    return replace(snapshot, samples=tuple(map(_try_ourselves, others)))


def _try_ourselves(sample: Sample) -> Sample:
    """Under sudo, or with another PATH, this command can read what the agent could not."""
    is_root = os.geteuid() == 0
    if sample.stack.obstacle is Obstacle.NO_PY_SPY or (sample.stack.obstacle is Obstacle.REFUSED and is_root):
        with suppress(psutil.Error):
            # The agent's pids may be those of a container.
            is_the_same = abs(psutil.Process(sample.target.pid).create_time() - sample.started) < 1
            if is_the_same and (stack := read_stack(sample.target.pid)).threads:
                return replace(sample, stack=stack)
    return sample
