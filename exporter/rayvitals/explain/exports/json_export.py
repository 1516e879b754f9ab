"""The records of a JSON export: an array, an API's response, or one record a line."""

import json
import re
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

from rayvitals.explain.exports.json_stream import BrokenJson, JsonStream
from rayvitals.explain.exports.lines import lines_of
from rayvitals.explain.exports.records import Record, record_from, source_in

#: Where the responses of Loki, CloudWatch, Datadog and Cloud Logging keep their records.
_ENVELOPES = ("data", "result", "streams", "events", "logEvents", "results", "logs", "entries")
_MAX_DEPTH = 8
#: A code fence or a comment that a person put above it.
_PREFACE = re.compile(r"(?:(?:```|//|#).*\n){1,5}")


def json_records(head: str, texts: Iterator[str], report: Callable[[str], None]) -> Iterator[Record] | None:
    """None, with nothing read, unless the text that starts with `head` is such an export."""
    sample = [line for line in head.split("\n", 20)[:20] if line.strip()]
    whole = sum(bool(_line_records(line)) for line in sample)
    if whole > 1 and 4 * whole >= 3 * len(sample):
        return _from_lines(texts)
    if preface := _PREFACE.match(head):
        head, texts = head[preface.end() :], _after(preface.end(), texts)
    if head.lstrip().startswith(("[", "{")) and _starts_an_export(head.rstrip().removesuffix("```")):
        return _from_documents(texts, report)
    return None


def _after(count: int, texts: Iterator[str]) -> Iterator[str]:
    for text in texts:
        yield text[count:]
        count = max(0, count - len(text))


def _starts_an_export(head: str) -> bool:
    stream, found = JsonStream(iter([head])), False
    try:
        for document in stream.documents():
            found = found or any(_records(document))
    except BrokenJson:
        # A log may merely start with some JSON. An export breaks only where the head ends.
        return found and "\n" not in "".join(stream.rest()).strip()
    return found


def _from_lines(texts: Iterator[str]) -> Iterator[Record]:
    for line in lines_of(texts):
        yield from _line_records(line) or [Record(line.rstrip("\r\n"))]


def _line_records(line: str) -> list[Record]:
    try:
        return list(_records(json.loads(line.rstrip(", \r\n")))) if line.lstrip().startswith("{") else []
    except (ValueError, RecursionError):
        return []


def _from_documents(texts: Iterator[str], report: Callable[[str], None]) -> Iterator[Record]:
    stream = JsonStream(texts)
    try:
        for document in stream.documents():
            yield from _records(document)
    except BrokenJson as reason:
        rest = lines_of(stream.rest())
        first = next(filter(str.strip, rest), "")
        if first.strip() != "```":
            report(f"the JSON {reason}. What follows was read as plain text.")
        yield from (Record(line.rstrip("\r\n")) for line in chain([first], rest))


def _records(value: Any, depth: int = 0) -> Iterator[Record]:
    if depth > _MAX_DEPTH:
        return
    if isinstance(value, list):
        if value and all(isinstance(item, dict) and "field" in item for item in value):
            # A row of CloudWatch Logs Insights.
            value = [{str(item["field"]): item.get("value") for item in value}]
        for item in value:
            yield from _records(item, depth + 1)
    elif not isinstance(value, dict):
        return
    elif isinstance(value.get("stream"), dict) and isinstance(value.get("values"), list):
        # A stream of Loki's: its labels, then pairs of a time and a line.
        for entry in value["values"]:
            if isinstance(entry, list) and len(entry) > 1:
                yield from _records({"ts": entry[0], "line": entry[1], "labels": value["stream"]})
    elif isinstance(inner := value.get("attributes") or value.get("content"), dict) and "id" in value:
        # An event of Datadog's.
        yield from _records(inner, depth + 1)
    elif record := record_from(value):
        yield record
    else:
        for key in _ENVELOPES:
            for record in _records(value.get(key), depth + 1):
                yield record._replace(source=record.source or source_in(value))
