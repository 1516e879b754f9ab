"""Writes lines as each store or tool exports them. A line is (milliseconds since 1970, pod, text)."""

import csv
import io
import json
from datetime import datetime, timezone

START = 1_767_225_600_000
POD, OTHER_POD = "fit-head-x7k2p", "fit-gpu-worker-9bq4z"


def iso(milliseconds):
    moment = datetime.fromtimestamp(milliseconds / 1000, timezone.utc)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def spaced(milliseconds):
    return iso(milliseconds).replace("T", " ").rstrip("Z")


def table(header, row, **dialect):
    def write(lines):
        text = io.StringIO()
        csv.writer(text, **dialect).writerows([header, *(row(*line) for line in lines)])
        return text.getvalue()

    return write


def document(record, wrap=lambda records: records, indent=None):
    return lambda lines: json.dumps(wrap([record(*line) for line in lines]), indent=indent)


def json_lines(record):
    return text(lambda *line: json.dumps(record(*line)))


def text(line, top=""):
    return lambda lines: top + "".join(line(*each) + "\n" for each in lines)


def loki_response(lines):
    streams = {}
    for time, pod, line in lines:
        # Loki parts a container's stdout from its stderr.
        streams.setdefault((pod, "stderr" if time % 3 else "stdout"), []).append([f"{time}000000", line])
    result = [
        {"stream": {"pod": pod, "stream": of}, "values": values} for (pod, of), values in streams.items()
    ]
    return json.dumps({"status": "success", "data": {"resultType": "streams", "result": result, "stats": {}}})


def cloudwatch_event(time, pod, line):
    return {"logStreamName": pod, "timestamp": time, "message": line, "ingestionTime": START}


def insights_row(time, pod, line):
    fields = {"@timestamp": spaced(time), "@message": line, "@logStream": pod}
    return [{"field": name, "value": value} for name, value in fields.items()]


def fluent_bit(pod, line):
    return {"log": line + "\n", "stream": "stderr", "kubernetes": {"pod_name": pod, "host": "node-a"}}


def datadog_event(time, pod, line):
    attributes = {"timestamp": iso(time), "host": "node-a", "message": line, "tags": [f"pod_name:{pod}"]}
    return {"id": "AQ", "type": "log", "attributes": attributes}


def gcp_entry(time, pod, line):
    payload = {"textPayload": line} if time % 2 else {"jsonPayload": {"message": line}}
    return {"insertId": "a", "resource": {"labels": {"pod_name": pod}}, **payload, "timestamp": iso(time)}


#: These say when each line was printed, and by which pod.
STORES = {
    "loki response": loki_response,
    "logcli jsonl": json_lines(
        lambda t, pod, line: {"labels": {"pod": pod}, "line": line, "timestamp": iso(t)}
    ),
    "logcli": text(lambda t, pod, line: f'{iso(t)} {{pod="{pod}", stream="stderr"}} {line}'),
    "grafana json": document(
        lambda t, pod, line: {"line": line, "timestamp": f"{t}000000", "fields": {"pod": pod}}
    ),
    "grafana csv": table(
        ["labels", "Time", "Line", "tsNs"],
        lambda t, pod, line: [json.dumps({"pod": pod}), spaced(t)[:19], line, f"{t}000000"],
    ),
    "cloudwatch events": document(cloudwatch_event, lambda events: {"events": events}, indent=4),
    "cloudwatch csv": table(["timestamp", "message", "logStreamName"], lambda t, pod, line: [t, line, pod]),
    "insights results": document(
        insights_row, lambda rows: {"results": rows, "status": "Complete"}, indent=4
    ),
    "insights json": document(
        lambda t, pod, line: {"@timestamp": spaced(t), "@message": fluent_bit(pod, line)}, indent=4
    ),
    "insights csv": table(
        ["@timestamp", "@message"], lambda t, pod, line: [spaced(t), json.dumps(fluent_bit(pod, line))]
    ),
    "aws logs tail": text(lambda t, pod, line: f"{iso(t)[:-1]}000+00:00 {pod} {line}"),
    "datadog response": document(datadog_event, lambda events: {"data": events, "meta": {}}),
    "datadog csv": table(
        ["Date", "Host", "Service", "Content"],
        lambda t, pod, line: [iso(t), f'"{pod}"', '"ray"', line],
        quoting=csv.QUOTE_ALL,
    ),
    "gcp json": document(gcp_entry, indent=2),
    "gcp lines": json_lines(gcp_entry),
    "gcp csv with semicolons": table(
        ["jsonPayload.message", "receiveTimestamp", "resource.labels.pod_name", "textPayload", "timestamp"],
        lambda t, pod, line: [line if t % 2 else "", iso(START), pod, "" if t % 2 else line, iso(t)],
        delimiter=";",
    ),
    "stern with times": text(lambda t, pod, line: f"{pod} main {iso(t)} {line}"),
}
#: These name the pod, and are always oldest first.
TAILS = {
    "stern": text(lambda t, pod, line: f"{pod} ray-worker {line}"),
    "stern in colour": text(
        lambda t, pod, line: f"\x1b[32mml\x1b[0m \x1b[32m{pod}\x1b[0m \x1b[33mmain\x1b[0m {line}"
    ),
    "stern with notices": text(lambda t, pod, line: f"{pod[:8]} main {line}", "+ fit-head \u203a main\n"),
    "stern json": json_lines(lambda t, pod, line: {"message": line, "podName": pod, "containerName": "main"}),
    "kubectl prefix": text(lambda t, pod, line: f"[pod/{pod}/main] {line}"),
    "docker compose": text(lambda t, pod, line: f"{pod}-1  | {line}"),
}
#: These have a time and no pod.
STAMPED = {
    "grafana text": text(lambda t, pod, line: f"{t}\t{iso(t)}\t{line}", 'Line limit: "1000"\n\n\n'),
    "docker": json_lines(lambda t, pod, line: {"log": line + "\n", "stream": "stderr", "time": iso(t)}),
}


def lines_of(log, pod=POD, step=7):
    return [(START + step * at, pod, line) for at, line in enumerate(log.removesuffix("\n").split("\n"))]


def cell(count, *outputs, source=""):
    return {
        "cell_type": "code",
        "execution_count": count,
        "metadata": {},
        "outputs": outputs,
        "source": source,
    }


def stream(printed):
    return {"name": "stderr", "output_type": "stream", "text": printed.splitlines(keepends=True)}


def notebook(*cells):
    return json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}, indent=1)
