"""Components that make grafana-dashboard-builder write current Grafana JSON.

Its own components write the layout from before Grafana 5. It finds these by subclass, and the
YAML names each by its class: `number`, `chart`, `listing`, `section`, `board`, `boards`.
"""

from string import ascii_uppercase
from typing import Any

from grafana_dashboards.components.dashboards import Dashboard
from grafana_dashboards.components.panels import Panels, PanelsItemBase
from grafana_dashboards.components.projects import Project
from grafana_dashboards.context import Context

Json = dict[str, Any]

DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}
GRID_WIDTH = 24
#: `rayvitals dashboards` and the Helm chart swap it for the user's.
RAY_DASHBOARD = "http://localhost:8265"
CHOSEN = 'ray_io_cluster=~"$Cluster", SessionName=~"$SessionName"'
#: At All, an older Grafana writes no name for a variable. The board that opens is then at All anyway.
NODE_LINK = {
    "title": "Open this node",
    "url": "/d/rayvitals-node?${__url_time_range}&${datasource:queryparam}&${Cluster:queryparam}"
    "&${SessionName:queryparam}&var-Node=${__value.raw}",
}
REPORT_LINK = {
    "title": "Open the report in Ray's dashboard",
    "url": f"{RAY_DASHBOARD}/#/logs/viewer?nodeId=${{__data.fields.node_id}}"
    "&fileName=rayvitals%2Fincident-${__value.raw}.txt",
    "targetBlank": True,
}
WIDTHS = {"Cause": 230, "Session": 380}
#: In a table of incidents, which leaves the rest of its width to the workload and the code location.
INCIDENT_WIDTHS = {
    "Job": 220,
    "Cause": 200,
    "State": 125,
    "Host": 100,
    "Node": 110,
    "Report": 70,
    "Count": 65,
}
INCIDENT_WIDTHS |= {"Latest": 140, "Failed": 140}
HEADINGS = {"ip": "Node", "lost_ip": "Node", "SessionName": "Session", "ray_job": "Job", "incident": "Report"}
HEADINGS |= {"memory_limit": "Limit"}


def panel(kind: str, data: Json, size: tuple[int, int], targets: list[Json]) -> Json:
    width, height = data.get("size", size)
    return {
        "type": kind,
        "title": data["title"],
        "description": data["description"],
        "datasource": DATASOURCE,
        "gridPos": {"w": width, "h": height},
        "targets": [
            {"refId": ascii_uppercase[index], "datasource": DATASOURCE, **target}
            for index, target in enumerate(targets)
        ],
    }


def override(name: str, properties: Json) -> Json:
    return {
        "matcher": {"id": "byName", "options": name},
        "properties": [{"id": key, "value": value} for key, value in properties.items()],
    }


def fixed(color: str) -> Json:
    return {"mode": "fixed", "fixedColor": color}


class Number(PanelsItemBase):
    """One figure: green at zero and `alarm` above it, or plain without `alarm`."""

    def gen_json_from_data(self, data: Json, context: Context) -> Json:
        steps: list[Json] = [{"color": "text", "value": None}]
        if "alarm" in data:
            steps += [{"color": "green", "value": 0}, {"color": data["alarm"], "value": 1e-9}]
        defaults = {
            "unit": data.get("unit", "short"),
            "decimals": 0,
            "noValue": "Not reporting",
            "color": {"mode": "thresholds"},
            "thresholds": {"mode": "absolute", "steps": steps},
        }
        if "zero" in data:
            defaults["mappings"] = [{"type": "value", "options": {"0": {"text": data["zero"]}}}]
        return {
            **panel("stat", data, (4, 3), [{"expr": data["query"], "instant": True}]),
            "fieldConfig": {"defaults": defaults, "overrides": []},
            "options": {
                "colorMode": "value",
                "graphMode": "none",
                "textMode": "value",
                "reduceOptions": {"calcs": ["lastNotNull"], "values": False},
            },
        }


class Chart(PanelsItemBase):
    """Series over time, as legend: query. With `quiet`, a green zero runs beneath them."""

    def gen_json_from_data(self, data: Json, context: Context) -> Json:
        targets = [{"expr": query, "legendFormat": legend} for legend, query in data["series"].items()]
        overrides = []
        if data.get("quiet"):
            # It comes first to use up the palette's green, which no failure should wear.
            targets.insert(0, {"expr": '<<zero("$__rate_interval")>>', "legendFormat": "none"})
            hidden = {"legend": True, "tooltip": True, "viz": False}
            line = {
                "custom.drawStyle": "line",
                "custom.stacking": {"mode": "none"},
                "custom.showPoints": "never",
            }
            overrides.append(override("none", {"color": fixed("green"), "custom.hideFrom": hidden, **line}))
        overrides += [
            override(name, {"color": fixed(color)}) for name, color in data.get("colors", {}).items()
        ]
        drawn_as = data.get("style", "line")
        style = {
            "line": {"drawStyle": "line", "fillOpacity": 8, "showPoints": "never"},
            "bars": {
                "drawStyle": "bars",
                "barAlignment": 1,
                "barMaxWidth": 24,
                "fillOpacity": 80,
                "stacking": {"mode": "normal"},
            },
            "points": {"drawStyle": "points", "pointSize": 7, "showPoints": "always"},
        }[drawn_as]
        defaults = {
            "unit": data.get("unit", "short"),
            "min": 0,
            **({} if "unit" in data else {"decimals": 0}),
            "color": {"mode": "palette-classic"},
            "custom": {"lineWidth": 1, "axisSoftMax": 1, **style},
        }
        return {
            **panel("timeseries", data, (12, 8), targets),
            # A step shorter than the scrape interval would miss samples; more steps would be slow.
            "interval": "30s",
            "maxDataPoints": data.get("steps", {"line": 120, "bars": 60, "points": 30}[drawn_as]),
            "fieldConfig": {"defaults": defaults, "overrides": overrides},
            "options": {
                "legend": {"showLegend": True, "displayMode": "list", "placement": "bottom", "calcs": []},
                "tooltip": {"mode": "multi", "sort": "desc"},
            },
        }


def incident_columns(headings: dict[str, str]) -> list[Json]:
    """Makes the incident's id a link to its report, and hides the labels that have no column."""
    as_open = {"type": "regex", "options": {"pattern": ".+", "result": {"text": "Open"}}}
    states = {
        "failure": {"color": "red"},
        "may_be_handled": {"color": "text", "text": "may be handled"},
        "recovered": {"color": "green"},
    }
    in_color = {
        "mappings": [{"type": "value", "options": states}],
        "custom.cellOptions": {"type": "color-text"},
    }
    # Grafana renamed this option in 12.2.
    hidden = {"custom.hidden": True, "custom.hideFrom.viz": True}
    return [
        override("Report", {"links": [REPORT_LINK], "mappings": [as_open]}),
        override("Job", {"custom.filterable": True}),
        override("State", in_color),
        *(override(name, {"noValue": "-"}) for name in ("Job", "Workload", "Where", "Host")),
        *(
            override(label, hidden)
            for label in ("ray_io_cluster", "node_id", "state")
            if label not in headings
        ),
    ]


class Listing(PanelsItemBase):
    """A table: `labels`, then one column for each of `values`, sorted by the first of those."""

    def gen_json_from_data(self, data: Json, context: Context) -> Json:
        values = data["values"]
        targets = [{"expr": value["query"], "instant": True, "format": "table"} for value in values.values()]
        fields = (
            ["Value"] if len(values) == 1 else [f"Value #{ref}" for ref in ascii_uppercase[: len(values)]]
        )
        headings = {label: HEADINGS.get(label, label.capitalize()) for label in data["labels"]}
        headings.update(zip(fields, values, strict=True))
        overrides = [
            override(name, {"unit": value.get("unit", "short"), "decimals": 0, "noValue": "-"})
            for name, value in values.items()
        ]
        if "Node" in headings.values():
            overrides.append(override("Node", {"links": [NODE_LINK]}))
        widths = WIDTHS
        if "incident" in headings:
            widths = INCIDENT_WIDTHS
            overrides += incident_columns(headings)
        overrides += [
            override(name, {"custom.width": widths[name]}) for name in headings.values() if name in widths
        ]
        order = {
            "excludeByName": {"Time": True},
            "indexByName": {field: index for index, field in enumerate(headings)},
            "renameByName": headings,
        }
        return {
            **panel("table", data, (12, 8), targets),
            "transformations": [
                *([{"id": "merge", "options": {}}] if len(values) > 1 else []),
                {"id": "organize", "options": order},
            ],
            "fieldConfig": {
                "defaults": {"noValue": "None", "custom": {"align": "left", "minWidth": 70}},
                "overrides": overrides,
            },
            "options": {
                "showHeader": True,
                "sortBy": [{"displayName": next(iter(values)), "desc": not data.get("ascending")}],
            },
        }


class Section(PanelsItemBase):
    def gen_json_from_data(self, data: str, context: Context) -> Json:
        size = {"w": GRID_WIDTH, "h": 1}
        return {"type": "row", "title": data, "collapsed": False, "panels": [], "gridPos": size}


def laid_out(panels: list[Json]) -> list[Json]:
    """Numbers the panels and places them left to right, top to bottom."""
    x = y = bottom = 0
    for number, item in enumerate(panels, start=1):
        place = item["gridPos"]
        if x + place["w"] > GRID_WIDTH:
            x, y = 0, bottom
        place.update(x=x, y=y)
        item["id"] = number
        x, bottom = x + place["w"], max(bottom, y + place["h"])
    return panels


def label_variable(name: str, title: str, label: str, matchers: str) -> Json:
    return {
        "type": "query",
        "name": name,
        "label": title,
        "datasource": DATASOURCE,
        "query": f"label_values(rayvitals_up{{{matchers}}}, {label})",
        "refresh": 2,
        "sort": 1,
        "multi": True,
        "includeAll": True,
        # Also matches series without the label: only Kubernetes adds ray_io_cluster.
        "allValue": ".*",
        "current": {"text": "All", "value": "$__all"},
    }


DATASOURCE_VARIABLE = {
    "type": "datasource",
    "name": "datasource",
    "label": "Data source",
    "query": "prometheus",
    # Without this, Grafana takes the first Prometheus that it lists.
    "current": {"text": "default", "value": "default"},
}
INCIDENT_MARKS = {
    "name": "Root incidents",
    "datasource": DATASOURCE,
    "enable": True,
    "iconColor": "red",
    "expr": "topk(20, 1000 * <<last_incident(chosen)>> > $__from)",
    "step": "30s",
    "useValueForTime": True,
    "titleFormat": "{{cause}}",
    "textFormat": "on {{ip}}",
}


class Board(Dashboard):
    def gen_json(self, context: Context | None = None) -> Json:
        # The builder's own {placeholders} would take PromQL's braces for theirs.
        return self.gen_json_from_data(self.data, Context())

    def gen_json_from_data(self, data: Json, context: Context) -> Json:
        variables = [
            DATASOURCE_VARIABLE,
            label_variable("Cluster", "Cluster", "ray_io_cluster", ""),
            label_variable("SessionName", "Session", "SessionName", 'ray_io_cluster=~"$Cluster"'),
            label_variable("Node", "Node", "ip", CHOSEN),
        ]
        siblings = {"type": "dashboards", "title": "rayvitals", "tags": ["rayvitals"]}
        return {
            "uid": self.name,
            "title": data["title"],
            "description": data["description"],
            "tags": ["rayvitals"],
            "schemaVersion": 39,
            "editable": True,
            "graphTooltip": 1,
            "refresh": "30s",
            "time": {"from": "now-1h", "to": "now"},
            "links": [{**siblings, "includeVars": True, "keepTime": True}],
            "templating": {"list": variables},
            "annotations": {"list": [INCIDENT_MARKS]},
            "panels": laid_out(self.registry.create_component(Panels, data).gen_json()),
        }


class Boards(Project):
    def get_dashboards(self) -> list[Board]:
        return [self.registry.get_component(Board, name) for name in self.data["dashboards"]]
