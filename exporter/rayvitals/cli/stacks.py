"""`rayvitals stacks`. Exits 2 if there is no Ray or no such job to look at."""

import argparse
import os
import sys

from rayvitals.masking import printable
from rayvitals.stacks.node import ask_this_host
from rayvitals.stacks.output import as_json, as_text
from rayvitals.stacks.report import Report, StacksError, make_report
from rayvitals.system.temp_dir import ray_temp_dir

ANSWER_SECONDS = 20.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cluster", action="store_true", help="look at every node, not only this one")
    parser.add_argument("--job", metavar="ID", help="only this job, by submission id or Ray's job id")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--address", help="with --cluster, the running Ray (default: RAY_ADDRESS, or auto)")
    parser.add_argument("--temp-dir", metavar="DIR", help="Ray's temp folder (default: Ray's default)")


def run(args: argparse.Namespace) -> int:
    try:
        report = _look(args)
    except StacksError as error:
        print(f"rayvitals stacks: {printable(str(error))}", file=sys.stderr)
        return 2
    print((as_json if args.json else as_text)(report))
    return 0


def _look(args: argparse.Namespace) -> Report:
    if not args.cluster:
        if args.address:
            raise StacksError("--address needs --cluster.")
        nodes = ask_this_host(args.temp_dir or ray_temp_dir(os.environ), ANSWER_SECONDS)
        return make_report(nodes, job=args.job)
    if args.temp_dir:
        raise StacksError("--temp-dir is for this node alone. With --cluster, give --address.")
    from rayvitals.stacks.cluster import ask_cluster

    return make_report(*ask_cluster(args.address, ANSWER_SECONDS), job=args.job)
