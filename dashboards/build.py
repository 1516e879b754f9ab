"""Builds the boards and rules that ship in the package.

.cache/board-builder/bin/python dashboards/build.py [FOLDER]
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

import jinja2
import yaml
from builder_plugin import RAY_DASHBOARD, Boards
from grafana_dashboards.components.base import ComponentRegistry
from grafana_dashboards.exporter import DashboardExporter, ProjectProcessor

SOURCES = Path(__file__).parent
# The builder has an environment of its own, in which the package is not installed.
sys.path.insert(0, str(SOURCES.parent / "exporter"))

from rayvitals.causes import Cause  # noqa: E402
from rayvitals.diagnosis.cluster import bad_node  # noqa: E402

BUILT = SOURCES.parent / "exporter/rayvitals/dashboards/built"
BOARD_VARIABLES = {"ray_io_cluster": "Cluster", "SessionName": "SessionName", "ip": "Node"}
#: For each value of an alert's `about`, the labels that it shares with its incidents.
INCIDENT_LABELS = {
    "job": ["SessionName", "ip", "ray_job"],
    "node": ["SessionName", "ip"],
    "deployment": ["SessionName", "ray_job", "workload"],
    "group": ["SessionName", "ray_job"],
    "request": ["SessionName", "ray_job", "reason"],
    "cluster": [],
}

# Prometheus and Grafana both use {{ }} themselves.
JINJA = jinja2.Environment(
    loader=jinja2.FileSystemLoader(SOURCES),
    variable_start_string="<<",
    variable_end_string=">>",
    undefined=jinja2.StrictUndefined,
)


def causes(**traits: object) -> str:
    """A pattern for the causes whose rows in the table hold these values."""
    found = [cause for cause in Cause if all(getattr(cause, name) == traits[name] for name in traits)]
    if not found:
        raise ValueError(f"no cause has {traits}")
    return "|".join(sorted(found))


JINJA.globals.update(causes=causes, bad_node=bad_node)
MACROS = vars(JINJA.get_template("promql.j2").module)


def expanded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: expanded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [expanded(item) for item in value]
    if isinstance(value, str):
        text = " ".join(JINJA.from_string(value).render(MACROS).split())
        return re.sub(r"(?<=\() | (?=\))|(?<=\w)\{\}", "", text)
    return value


class BoardFiles(DashboardExporter):
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def process_dashboard(self, project_name: str, dashboard_name: str, dashboard_data: Any) -> None:
        text = json.dumps(expanded(dashboard_data), indent=2)
        (self._folder / f"{dashboard_name}.json").write_text(text + "\n")


def lookup_of(alert: dict[str, str]) -> str:
    """Template text that finds the incident behind an alert, by the labels that they share."""
    if not (shared := INCIDENT_LABELS[alert["about"]]):
        return ""
    if alert["about"] == "request":
        return str(MACROS["oldest_request"](shared))
    # Templates cannot see the labels that the rule itself adds.
    if "cause" in alert:
        return str(MACROS["newest"](shared, f'cause="{expanded(alert["cause"])}", '))
    return str(MACROS["newest"]([*shared, "cause"]))


def alert_rule(name: str, alert: dict[str, str]) -> dict[str, Any]:
    variables = "".join(
        f"{{{{ with $labels.{label} }}}}&var-{variable}={{{{ . | urlquery }}}}{{{{ end }}}}"
        for label, variable in BOARD_VARIABLES.items()
    )
    # `rayvitals dashboards` swaps the bases of the links for the user's.
    notes = {
        "summary": alert["summary"],
        "dashboard_url": f"http://localhost:3000/d/rayvitals-{alert['board']}?from=now-1h&to=now{variables}",
        "runbook_url": f"docs/runbooks.md#{name.lower()}",
    }
    if "about" in alert:
        lookup = lookup_of(alert)
        notes["summary"] += f"<<closing({lookup!r})>>"
        if lookup:
            notes["report_url"] = f"{RAY_DASHBOARD}<<report_path({lookup!r})>>"
    return {
        "alert": name,
        "expr": f'{{% set alert = "{name}" %}}{alert["expr"]}',
        **({"for": alert["for"]} if "for" in alert else {}),
        "labels": {key: alert[key] for key in ("severity", "cause") if key in alert},
        "annotations": notes,
    }


def build(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    registry = ComponentRegistry()
    for path in sorted(SOURCES.glob("boards/*.yaml")):
        for component in yaml.safe_load(path.read_text()):
            registry.add(component)
    ProjectProcessor([BoardFiles(folder)]).process_projects(registry[Boards])

    source = yaml.safe_load((SOURCES / "rules.yaml").read_text())
    rules = [{"record": name, "expr": query} for name, query in source["records"].items()]
    rules += [alert_rule(name, alert) for name, alert in source["alerts"].items()]
    text = yaml.safe_dump(
        {"groups": [{"name": "rayvitals", "rules": expanded(rules)}]}, sort_keys=False, width=110
    )
    (folder / "rules.yml").write_text(f"# Built from dashboards/rules.yaml by dashboards/build.py.\n{text}")


if __name__ == "__main__":
    build(Path(sys.argv[1]) if sys.argv[1:] else BUILT)
