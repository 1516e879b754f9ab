"""Where nodes differ."""

from collections.abc import Iterator, Mapping

from rayvitals.diagnosis.cluster.differences import differences, releases
from rayvitals.diagnosis.cluster.group import few
from rayvitals.doctor.check import Check, NodeReport, Status

# A CPU node rightly has none of these.
DEVICE_VERSIONS = ("driver", "nccl", "torch_npu")


def check_drift(reports: Mapping[str, NodeReport]) -> Iterator[Check]:
    examined = {node: report for node, report in reports.items() if report.versions}
    if len(examined) < 2:
        return
    versions = {node: releases(report.versions) for node, report in examined.items()}
    settings = {node: report.collective_settings for node, report in examined.items()}
    yield from [
        *_differences("version_drift", versions, "Run the same image and driver on every node."),
        *_differences("settings_drift", settings, "Set it alike, unless the nodes' hardware differs."),
    ] or [Check("drift", Status.OK, "The nodes agree in their versions and collective settings.")]


def _differences(check: str, values: dict[str, dict[str, str]], fix: str) -> Iterator[Check]:
    for name, rarest_first in differences(values, may_lack=lambda name: name in DEVICE_VERSIONS):
        sides = (f"{'absent' if value is None else value} on {few(nodes)}" for value, nodes in rarest_first)
        yield Check(check, Status.WARNING, f"{name} differs: {'; '.join(sides)}.", fix)
