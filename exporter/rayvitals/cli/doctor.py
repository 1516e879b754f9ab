"""`rayvitals doctor`. Exits 1 if jobs would fail here, and 2 if it could not check."""

import argparse
import os
import sys
from contextlib import suppress
from typing import Any

import msgspec

from rayvitals.doctor.check import Check
from rayvitals.doctor.node import examine_node
from rayvitals.doctor.report import as_json, as_text, failures


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cluster", action="store_true", help="check every node, and one all-reduce")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--address", help="the running Ray to check (default: auto)")
    parser.add_argument("--runtime-env", type=_object, metavar="JSON", help="check under this runtime env")
    parser.add_argument(
        "--timeout", type=_seconds, default=30.0, metavar="SECONDS", help="for each step (default: 30)"
    )


def run(args: argparse.Namespace) -> int:
    cluster: list[Check] = []
    if args.cluster:
        from rayvitals.doctor.cluster import examine_cluster

        if (args.address or os.environ.get("RAY_ADDRESS")) == "local":
            return _refuse("the address 'local' would start a new Ray; give a running one's --address")
        try:
            nodes, cluster = examine_cluster(args.address or "auto", args.runtime_env, args.timeout)
        except ConnectionError as error:
            return _refuse(str(error))
    elif args.address or args.runtime_env is not None:
        return _refuse("--address and --runtime-env need --cluster")
    else:
        nodes = [examine_node(os.environ, args.timeout)]
    print((as_json if args.json else as_text)(nodes, cluster))
    return 1 if failures(nodes, cluster) else 0


def _refuse(reason: str) -> int:
    print(f"rayvitals doctor: {reason}", file=sys.stderr)
    return 2


def _object(text: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(text, type=dict[str, Any])
    except msgspec.DecodeError as error:
        raise argparse.ArgumentTypeError(f'not a JSON object like {{"pip": ["torch"]}}: {error}') from error


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) <= 86400:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0, up to a day")
