"""The records of a CSV export, which is known by a header that names a message and a time or a pod."""

import csv
import io
from collections.abc import Callable, Iterator
from itertools import islice

from rayvitals.explain.exports.lines import MAX_LINE, blocks_of
from rayvitals.explain.exports.records import Record, are_log_fields, plain_name, record_from

#: A spreadsheet may put a title, or Excel's `sep=` line, above the header.
_MAX_TITLE_LINES = 10
_MAX_NAME = 100


def csv_records(head: str, texts: Iterator[str], report: Callable[[str], None]) -> Iterator[Record] | None:
    """None, with nothing read, unless the text that starts with `head` is such an export."""
    for titles, line in enumerate(islice(io.StringIO(head[:20_000], newline=""), _MAX_TITLE_LINES)):
        for delimiter in ",;\t":
            header = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            # A name's last dotted part is what counts, and a sentence may end in the same word.
            names = {plain_name(name) for name in header if len(name.split()) <= 3 and len(name) < _MAX_NAME}
            if are_log_fields(names):
                return _rows(texts, titles, header, delimiter, report)
    return None


def _rows(
    texts: Iterator[str], titles: int, header: list[str], delimiter: str, report: Callable[[str], None]
) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    lines = (line for block in blocks_of(texts) for line in io.StringIO(block, newline=""))
    yield from (Record(title.rstrip("\r\n")) for title in list(islice(lines, titles + 1))[:-1])
    row_lines: list[str] = []

    def remembered() -> Iterator[str]:
        for line in lines:
            row_lines.append(line)
            yield line

    rows = csv.reader(remembered(), delimiter=delimiter, strict=True)
    broken, first_broken = 0, ""
    while True:
        row_lines.clear()
        try:
            row = next(rows)
        except StopIteration:
            break
        except csv.Error as error:
            broken += 1
            first_broken = first_broken or f"line {titles + 1 + rows.line_num}: {error}"
            row = []
        if len(row) < len(header):
            if text := "".join(row_lines).rstrip("\r\n"):
                yield Record(text)
        elif row != header and any(row):
            # Without quotes, a message in the last column is split at its own commas.
            row[len(header) - 1 :] = [delimiter.join(row[len(header) - 1 :])]
            yield from filter(None, [record_from(dict(zip(header, row, strict=True)))])
    if broken:
        report(f"{broken} of its CSV rows are cut off or damaged, and were read as text ({first_broken}).")
