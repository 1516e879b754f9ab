"""Real processes that stand at a known line."""

import subprocess
import sys
from contextlib import contextmanager

import psutil

from tests.harness.waiting import wait_for

SLEEPS = """
import time
def rollout(password):
    print(flush=True); time.sleep(600)
rollout("hunter" + "2")
"""
HOLDS_THE_GIL = """
import ctypes
def rollout():
    sleep = ctypes.PyDLL(None).sleep
    print(flush=True); sleep(600)
rollout()
"""
LOOPS = """
import time
print(flush=True)
while True:
    time.sleep(0.03)
    time.sleep(0.02)
"""
SPINS = """
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)
print(flush=True)
while True: fibonacci(20)
"""


@contextmanager
def running(folder, text, name="rollout.py"):
    """Yields once the program has printed a line."""
    (folder / name).write_text(text)
    with subprocess.Popen([sys.executable, folder / name], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield process
        finally:
            process.kill()


def reaches(process, status):
    wait_for(lambda: psutil.Process(process.pid).status() == status, status)
