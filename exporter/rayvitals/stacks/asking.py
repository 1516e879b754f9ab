"""Asks an agent for its snapshot.

With a sidecar, Ray's environment lacks this package. So this module travels to the nodes by value, and
imports nothing of ours at the top.
"""

import importlib.util
import os
import select
import stat
import subprocess
import sys
from contextlib import ExitStack


def ask_agent(pipes: str, node_id: str, seconds: float) -> bytes:
    """Raises OSError unless an agent answers, and PermissionError if it is another user's."""
    name = f"answer-{os.urandom(8).hex()}"
    with ExitStack() as held:
        # Fails at once if no agent has it open.
        requests = os.open(os.path.join(pipes, node_id), os.O_WRONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
        held.callback(os.close, requests)
        if not stat.S_ISFIFO(os.fstat(requests).st_mode):
            raise ConnectionRefusedError(f"{node_id} is not an agent's pipe")
        os.mkfifo(path := os.path.join(pipes, name), 0o600)
        held.callback(os.unlink, path)
        answer = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
        held.callback(os.close, answer)
        if os.geteuid() == 0 and stat.S_ISFIFO(os.fstat(answer).st_mode):
            os.fchown(answer, os.fstat(requests).st_uid, -1)
        os.write(requests, f"{name}\n".encode())
        return _read(answer, seconds)


def _read(pipe: int, seconds: float) -> bytes:
    waiting, chunks = select.poll(), list[bytes]()
    waiting.register(pipe, select.POLLIN)
    while waiting.poll(seconds * 1000):
        if chunk := os.read(pipe, 1 << 16):
            chunks.append(chunk)
        elif chunks:
            return b"".join(chunks)
        else:
            raise ConnectionResetError("the agent gave no answer")
    raise TimeoutError(f"the agent gave no answer within {seconds:g} s")


def ask_on_node(pipes: str, seconds: float) -> bytes:
    """A Ray task. `pipes` is the path of the pipes' folder within the session's."""
    import ray

    session_dir = ray._private.worker._global_node.get_session_dir_path()
    node_id = ray.get_runtime_context().get_node_id()
    try:
        return ask_agent(os.path.join(session_dir, pipes), node_id, seconds)
    except OSError:
        if importlib.util.find_spec("rayvitals") is None:
            raise RuntimeError("no agent answers there, and rayvitals is not installed") from None
    command = [sys.executable, "-m", "rayvitals.stacks.without_agent", session_dir]
    return subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, timeout=seconds).stdout
