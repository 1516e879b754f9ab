"""Network namespaces of the tests' own. Ray's dashboard would otherwise try cloud metadata addresses."""

import ctypes
import os
import socket
import subprocess
import sys
from contextlib import contextmanager

CLONE_NEWNET = 0x40000000


@contextmanager
def private_network():
    """Moves this thread, and all that it starts, to a namespace with only loopback. False if it cannot."""
    if sys.platform != "linux":
        yield False
        return
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as outside:
        if libc.unshare(CLONE_NEWNET) != 0:
            # A machine or container that has no network is as good.
            yield [name for _, name in socket.if_nameindex()] == ["lo"]
            return
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True, env=_with_sbin())
            yield True
        finally:
            libc.setns(outside.fileno(), CLONE_NEWNET)


def _with_sbin():
    return {**os.environ, "PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
