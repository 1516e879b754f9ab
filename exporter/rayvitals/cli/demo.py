"""`rayvitals demo`: real faults on a local Ray."""

import argparse
import signal
import sys

from rayvitals.faults.demo import run_demo


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(args: argparse.Namespace) -> int:
    # So that Ray is stopped on the way out.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        run_demo()
    except (ChildProcessError, TimeoutError) as error:
        print(f"rayvitals demo: {error}\n`rayvitals doctor` may say why.", file=sys.stderr)
        return 1
    return 0
