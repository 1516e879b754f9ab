"""Turns a log as a store, a tool or a notebook saved it back into the text that each process printed."""

import codecs
import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing

from rayvitals.explain.exports.csv_export import csv_records
from rayvitals.explain.exports.json_export import json_records
from rayvitals.explain.exports.notebooks import is_notebook, read_notebook
from rayvitals.explain.exports.text_export import text_records
from rayvitals.incident import Incident

#: The kind of a file is told from this many bytes.
HEAD = 1 << 18


def read_logs(
    name: str,
    chunks: Iterator[bytes],
    read_console: Callable[[str, Iterable[bytes]], list[Incident]],
    report: Callable[[str], None],
) -> Iterator[list[Incident]]:
    """The incidents of each console in a file of UTF-8: a pod's, a cell's, or the file's own."""
    start = b""
    while len(start) < HEAD and (more := next(chunks, None)) is not None:
        start += more
    head, chunks = start[:HEAD].decode(errors="ignore"), itertools.chain([start], chunks)
    texts = codecs.iterdecode(chunks, "utf-8", "replace")
    if is_notebook(head):
        yield from read_notebook(name, texts, read_console, report)
        return
    records, newest_first = json_records(head, texts, report) or csv_records(head, texts, report), False
    if records is None:
        records, newest_first = text_records(head, texts) or (None, False)
    if records is None:
        yield read_console(name, chunks)
        return
    # Only exports need SQLite, which a Python built from source may lack.
    import sqlite3

    from rayvitals.explain.exports.sorting import SortedRecords

    try:
        with closing(SortedRecords(report)) as store:
            store.add(records)
            for source, text in store.logs(newest_first):
                yield store.dated(source, read_console(f"{name} ({source})" if source else name, text))
    except sqlite3.Error as error:
        report(f"its lines could not be sorted ({error}). Set TMPDIR to a folder with room for them.")
