"""What rules and the crash reader find in a piece of text."""

from dataclasses import dataclass

from rayvitals.causes import Cause, Phase, Vendor


@dataclass(frozen=True, kw_only=True)
class Finding:
    rule: str
    cause: Cause
    #: The deciding line.
    text: str
    summary: str
    advice: str
    #: An incident even in a process that goes on to succeed.
    stands_alone: bool = False
    #: Its library prints it only as it ends the process.
    fatal: bool = False
    vendor: Vendor | None = None
    device: str | None = None
    rank: int | None = None
    #: Many faults end in these words, so other evidence goes first.
    vague: bool = False
    #: The job's own code put these words into its exception from a value, which may be mere data.
    quoted: bool = False
    #: If not empty, healthy jobs print it too: it counts only beside a failure with one of these causes.
    only_with: frozenset[Cause] = frozenset()
    #: Its rule's place in the rulebook. Among equals the earlier, narrower rule wins.
    order: int = 0


@dataclass(frozen=True)
class Frame:
    address: int | None = None
    symbol: str | None = None
    library: str | None = None


@dataclass(frozen=True, kw_only=True)
class CrashReport:
    """The banner and stacks that a fatal signal leaves in a process's output."""

    signal: str | None
    #: Innermost first.
    frames: tuple[Frame, ...] = ()
    #: The innermost Python frame in the user's own code, as 'train.py:12 in step'.
    python_line: str | None = None
    #: What the C++ runtime or an assertion said as it aborted.
    abort_message: str | None = None
    lines: tuple[str, ...] = ()
    #: The collective setup call that the Python stack is in, and whether it is in a call of NCCL or its kin.
    phase: Phase | None = None
    in_collective_call: bool = False
