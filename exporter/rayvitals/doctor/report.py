"""The results, for people and as JSON."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import chain

from rayvitals.doctor.check import Check, NodeReport, Status
from rayvitals.masking import mask, printable


def failures(nodes: Sequence[NodeReport], cluster: Sequence[Check] = ()) -> list[str]:
    """The names of the checks that failed. With none, it is fit to train."""
    checks = chain(cluster, *(node.checks for node in nodes))
    return sorted({check.name for check in checks if check.status == Status.FAILED})


def as_json(nodes: Sequence[NodeReport], cluster: Sequence[Check]) -> str:
    document = {
        "schema_version": 1,
        "fit": not failures(nodes, cluster),
        "nodes": [
            asdict(node) | {"checks": _masked(node.checks), "fit": not failures([node])} for node in nodes
        ],
        "cluster": _masked(cluster),
    }
    return json.dumps(document, indent=2)


def as_text(nodes: Sequence[NodeReport], cluster: Sequence[Check]) -> str:
    lines = []
    for node in nodes:
        versions = ", ".join(f"{name} {version}" for name, version in node.versions.items())
        lines += [" ".join(filter(None, (node.host, node.ip, versions and f"({versions})")))]
        shown = [check for check in node.checks if len(nodes) == 1 or check.status != Status.OK]
        lines += [*(_lines(shown) if shown else ["  Every check passed."]), ""]
    if cluster:
        lines += ["Cluster", *_lines(cluster), ""]
    failed = failures(nodes, cluster)
    lines.append(f"NOT fit to train: see {', '.join(failed)}." if failed else "Fit to train.")
    return "\n".join(map(printable, lines))


def _lines(checks: Sequence[Check]) -> Iterator[str]:
    for check in checks:
        yield f"  {check.status!s:8}{check.name:16}{' '.join(mask(check.summary).split())}"
        if check.fix:
            yield f"{'':26}-> {check.fix}"


def _masked(checks: Sequence[Check]) -> list[dict[str, str]]:
    return [asdict(check) | {"summary": mask(check.summary)} for check in checks]
