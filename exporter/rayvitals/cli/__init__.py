"""The `rayvitals` command. Each module here has `add_arguments(parser)` and `run(args) -> int`."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from rayvitals import __version__

COMMANDS = {
    "run": "run a command with the plugin on, and end with a summary",
    "explain": "say what failed and why, from a journal or any Ray log",
    "stacks": "show where every driver, worker and child is now",
    "agent": "run the agent alone, beside a Ray",
    "doctor": "check which sources work here, and whether this node or cluster can train",
    "dashboards": "write Grafana boards, provisioning files and alert rules",
    "demo": "cause real faults on a local Ray, and show what rayvitals finds",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="rayvitals", description="Says why a Ray job failed or is stuck.")
    parser.add_argument("--version", action="version", version=f"rayvitals {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        # Only the chosen command is imported, which keeps `explain` quick.
        if words[:1] == [name]:
            module = importlib.import_module(f"rayvitals.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    args = parser.parse_args(words)
    try:
        status: int = args.run(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader (`| head`) has left; without this Python complains again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return status
