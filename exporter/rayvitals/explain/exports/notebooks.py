"""Reads what a Jupyter notebook's cells printed and raised. Their code and prose are not logs."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, groupby
from typing import Any

from rayvitals.causes import Cause, Certainty
from rayvitals.explain.exports.json_stream import BrokenJson, JsonStream
from rayvitals.incident import Incident
from rayvitals.masking import without_colours
from rayvitals.rules.precedence import ORDINARY

#: Jupyter sorts its keys, so the cells come first. Colab and Kaggle start with the format or the metadata.
_START = re.compile(r'\s*\{\s*"(?:cells|nbformat|nbformat_minor|metadata)"\s*:')
_MARK = re.compile(r'"(?:cell_type|nbformat|kernelspec)"\s*:')
#: IPython quotes the code around each call, comments included. The call itself has an arrow.
_QUOTED_CODE = re.compile(r"(?m)^ +(?:\d+(?: .*)?|\(\.\.\.\).*)$\n?")
_RAY_AT_WORK = re.compile(
    r"\((?:\S{1,100} )?pid=\d|\tINFO \w+\.py:\d+ -- (?!Calling ray\.init|Connect|Started a local|View the)"
    r"|== Status ==|Trial status: |episode_re(?:ward|turn)_mean|Starting Flower|\[ROUND \d"
)
_MOST_COMPARED = 500
_RAYS_TIME = re.compile(r"(?m)^(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d),\d{3}\t")
_ABOUT_RAY = re.compile(r"\bray[/\\.:]|\(raylet|\((?:\S{1,100} )?pid=")


@dataclass
class _Cell:
    #: The number that Jupyter shows beside it: how many cells its kernel had run.
    count: int | None
    incidents: list[Incident] = field(default_factory=list)
    raised: bool = False
    about_ray: bool = False
    ray_at_work: bool = False
    #: The last time that Ray logged in it. Unlike counts, times can be compared across kernels.
    clock: str = ""

    def ran_after(self, other: "_Cell") -> bool:
        if self.clock and other.clock:
            return self.clock > other.clock
        # An output without a count was left by an earlier kernel.
        return (self.count or 0) > (other.count or 0)


def is_notebook(head: str) -> bool:
    return bool(_START.match(head) and _MARK.search(head))


def read_notebook(
    name: str,
    texts: Iterator[str],
    read_console: Callable[[str, Iterable[bytes]], list[Incident]],
    report: Callable[[str], None],
) -> Iterator[list[Incident]]:
    """The incidents of each cell, the lowest cell first."""
    cells: list[_Cell] = []
    for number, parts in groupby(_code_cells(texts, report), key=lambda part: part[0]):
        cell = _Cell(number[1])
        outputs = (output for _, part in parts for output in _objects(part.get("outputs")))
        printed = (text.encode(errors="replace") for text in _printed(cell, outputs))
        if first := next(printed, b""):
            source = f"{name} (In [{cell.count}])" if cell.count else f"{name} (cell {number[0]})"
            cell.incidents = read_console(source, chain([first], printed))
        if first or cell.count:
            cells.append(cell)
    yield from _judged(cells)


def _code_cells(
    texts: Iterator[str], report: Callable[[str], None]
) -> Iterator[tuple[tuple[int, int | None], dict[str, Any]]]:
    """Each code cell with its place and its count. A very large one comes in parts that share both."""
    place, last, any_output = 0, None, False
    try:
        for document in _objects(JsonStream(texts).documents()):
            for cell in _objects(document.get("cells")):
                # The parts of one cell share the fields that come before its outputs.
                place += "metadata" not in cell or cell["metadata"] is not last
                last, count = cell.get("metadata"), cell.get("execution_count")
                any_output |= bool(cell.get("outputs"))
                if cell.get("cell_type", "code") == "code":
                    yield (place, count if isinstance(count, int) else None), cell
    except BrokenJson as reason:
        report(f"the notebook {reason}, and was not read to its end.")
    else:
        if not any_output:
            report("the notebook was saved without its outputs, which are all that is read.")


def _objects(items: Any) -> Iterator[dict[str, Any]]:
    return (item for item in items if isinstance(item, dict)) if isinstance(items, Iterable) else iter(())


def _printed(cell: _Cell, outputs: Iterable[dict[str, Any]]) -> Iterator[str]:
    """A cell's value (`execute_result`) is left out: it is data, which may quote any error."""
    stream, joint = None, ""
    for output in outputs:
        data = output.get("data")
        if "traceback" in output:
            cell.raised, text = True, _traceback(output)
        elif output.get("output_type") == "display_data" and isinstance(data, dict):
            text = _joined(data.get("text/plain"))
        else:
            text = _joined(output.get("text"))
            cell.ray_at_work |= bool(_RAY_AT_WORK.search(without_colours(text)))
            cell.clock = max([cell.clock, *_RAYS_TIME.findall(text)])
        cell.about_ray |= bool(_ABOUT_RAY.search(text))
        if text:
            # One stream's outputs may part in the middle of a line.
            yield text if stream and stream == output.get("name") else joint + text
            stream, joint = output.get("name"), "" if text.endswith("\n") else "\n"


def _joined(text: Any) -> str:
    return "".join(map(str, text)) if isinstance(text, list) else str(text or "")


def _traceback(error: dict[str, Any]) -> str:
    entries = error["traceback"] if isinstance(error["traceback"], list) else []
    *frames, last = [without_colours(str(entry)) for entry in entries] or [""]
    lines = [*(_QUOTED_CODE.sub("", frame) for frame in frames), last]
    if (name := str(error.get("ename") or "")) not in last:
        lines.append(f"{name}: {error.get('evalue', '')}")
    return "\n".join(lines)


def _judged(cells: list[_Cell]) -> Iterator[list[Incident]]:
    """Marks as recovered what the work went on from, in a cell that is further down and ran later.

    A failure of Ray's needs Ray at work again, since people look around (`!nvidia-smi`) after a failure.
    """
    if not any(cell.count for cell in cells):
        # Colab can save outputs without counts.
        cells = [replace(cell, count=place) for place, cell in enumerate(cells, 1)]
    below: list[_Cell] = []
    for cell in reversed(cells):
        went_on = cell.incidents and _went_on(cell, below)
        yield [replace(each, recovered=True) for each in cell.incidents] if went_on else cell.incidents
        below = [cell, *below[:_MOST_COMPARED]]


def _went_on(cell: _Cell, below: list[_Cell]) -> bool:
    # A cell that ran to its end, and gives no reason for the failure it reports, yields to one that raised.
    if not cell.raised and all(map(_only_relays, cell.incidents)) and any(each.raised for each in below):
        return True
    # Ray prints its waits into whichever cell is running. One that came to its end was not held up.
    if cell.count and not cell.raised and all(map(_is_a_wait, cell.incidents)):
        return True
    is_plain = cell.raised or all(each.cause in ORDINARY for each in cell.incidents)
    needs_ray = cell.count and (cell.about_ray or not is_plain)
    return any(each.ran_after(cell) for each in below if each.ray_at_work or not needs_ray)


def _only_relays(incident: Incident) -> bool:
    return incident.cause is Cause.UNKNOWN and incident.certainty is Certainty.INFERRED


def _is_a_wait(incident: Incident) -> bool:
    return incident.cause is Cause.UNSCHEDULABLE and incident.where is None
