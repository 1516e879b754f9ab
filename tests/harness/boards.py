"""The built boards and rules, and their queries as Grafana would send them."""

import json
import re
import urllib.parse
import urllib.request

import yaml

from rayvitals.dashboards.folder import BUILT

RULES = BUILT / "rules.yml"
ALL_RULES = [rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]]
ALERTS = {rule["alert"]: rule for rule in ALL_RULES if "alert" in rule}
BOARDS = {path.stem: json.loads(path.read_text()) for path in sorted(BUILT.glob("*.json"))}


def panel_of(board, title):
    (panel,) = (each for each in BOARDS[board]["panels"] if each["title"] == title)
    return panel


def panel_targets():
    """Yields (where, panel, target) once for each distinct query."""
    seen = set()
    for name, board in BOARDS.items():
        for panel in board["panels"]:
            for target in panel.get("targets", ()):
                if (panel["title"], target["expr"]) not in seen:
                    seen.add((panel["title"], target["expr"]))
                    yield f"{name}: {panel['title']} ({target['refId']})", panel, target


def answer(prometheus, panel, target, end, seconds=3600):
    """The series that a target shows, with every variable at All."""
    step = max(30, seconds // panel.get("maxDataPoints", 60))
    values = {
        **dict.fromkeys(("Cluster", "SessionName", "Node"), ".*"),
        "__range": f"{seconds}s",
        "__range_s": seconds,
        "__interval": f"{step}s",
        "__interval_ms": step * 1000,
        "__rate_interval": f"{max(step + 30, 120)}s",
        "__from": int(end - seconds) * 1000,
    }
    query = re.sub(r"\$([A-Za-z_]\w*)", lambda match: str(values[match[1]]), target["expr"])
    if target.get("instant"):
        path, when = "query", {"time": end}
    else:
        # Grafana rounds the range down to the step.
        end -= end % step
        path, when = "query_range", {"start": end - seconds, "end": end, "step": step}
    form = urllib.parse.urlencode({"query": query, **when}).encode()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{prometheus.url}/api/v1/{path}", form, timeout=60) as reply:
        return json.load(reply)["data"]["result"]
