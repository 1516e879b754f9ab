"""Reads a line of a spool as a typed record. Any process of the job can write them, so none is trusted."""

from typing import Annotated, Any, get_type_hints

import msgspec

from rayvitals.probe import records

Short = Annotated[str, msgspec.Meta(max_length=4096)]
Small = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
Seconds = Annotated[float, msgspec.Meta(ge=0, lt=1e10)]
_LIMITS = {
    "Short": Short,
    "Long": Annotated[str, msgspec.Meta(max_length=100_000)],
    "Small": Small,
    "Code": Annotated[int, msgspec.Meta(gt=-(2**31), lt=2**31)],
    "Seconds": Seconds,
    "Pairs": Annotated[dict[Short, Short], msgspec.Meta(max_length=64)],
}


class Header(msgspec.Struct):
    """What every record has."""

    kind: str
    time: Seconds
    v: Small = 1
    #: How many records the probe had to drop before this one.
    dropped: Small = 0


def decode(line: bytes) -> tuple[Header, records.Record | None]:
    """The record is None if a later release added its kind. Raises msgspec's errors for a bad line."""
    header = msgspec.json.decode(line, type=Header)
    if (kind := records.KINDS.get(header.kind)) is None:
        return header, None
    return header, _as_record(msgspec.json.decode(line, type=_CHECKED[kind]), kind)


def _checked(kind: type[records.Record]) -> Any:
    """A struct with the record's fields and defaults, and with limits on their sizes."""
    nested = {} if kind is records.Raised else {"Raised": _checked(records.Raised)}
    hints = get_type_hints(kind, vars(records) | _LIMITS | nested, {}, include_extras=True)
    fields = [
        (name, hint, getattr(kind, name, msgspec.NODEFAULT)) for name, hint in hints.items() if name != "kind"
    ]
    return msgspec.defstruct(kind.__name__, fields, kw_only=True)


def _as_record(checked: Any, kind: type[records.Record]) -> records.Record:
    fields = msgspec.structs.asdict(checked)
    if fields.get("error") is not None:
        fields["error"] = _as_record(fields["error"], records.Raised)
    return kind(**fields)


_CHECKED = {kind: _checked(kind) for kind in records.KINDS.values()}
