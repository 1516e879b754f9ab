"""Finding the user's own line in a stack."""

import _thread
import gc
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from types import FrameType

DEPTH = 12
_PROBE = os.path.dirname(__file__) + os.sep
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep

Place = tuple[str, int, str]


def is_infrastructure(filename: str) -> bool:
    """Ray, Python itself or the probe: code that no job's author chose. The agent asks this too."""
    path, ray = filename.replace("\\", "/"), getattr(sys.modules.get("ray"), "__file__", None)
    if "-packages/ray/" in path or (ray and filename.startswith(os.path.dirname(ray) + os.sep)):
        return True
    standard = filename.startswith(_STANDARD_LIBRARY) or "/lib/python3." in path
    # Ray's compiled modules name their sources as they lay at build time.
    return (standard and "-packages" not in path) or filename.startswith((_PROBE, "<frozen", "python/ray/"))


def is_own(place: Place) -> bool:
    """In the job's own files, rather than in Python, Ray or an installed library."""
    return not is_infrastructure(place[0]) and "-packages" not in place[0]


def runs_a_task(places: Sequence[Place]) -> bool:
    """Whether a thread runs a script or a task. A library's background thread, such as tqdm's, does not."""
    files = [file.replace("\\", "/") for file, _, _ in reversed(places)]
    first = next((index for index, file in enumerate(files) if not is_infrastructure(file)), None)
    if first is None:
        return False
    return not files[0].endswith("/threading.py") or any("/ray/" in file for file in files[:first])


def outward(frame: FrameType | None) -> Iterator[Place]:
    while frame is not None:
        yield frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name
        frame = frame.f_back


def raised_from(error: BaseException) -> list[Place]:
    """Innermost first."""
    places = []
    step = error.__traceback__
    while step is not None:
        places.append((step.tb_frame.f_code.co_filename, step.tb_lineno, step.tb_frame.f_code.co_name))
        step = step.tb_next
    return places[::-1]


def users_place(places: Iterable[Place]) -> str | None:
    """The innermost line of the job's own files, or else of a library that it uses."""
    chosen = [place for place in places if not is_infrastructure(place[0])]
    own = [place for place in chosen if "-packages" not in place[0]]
    return _format((own or chosen)[0]) if chosen else None


def user_line(frame: FrameType | None) -> str | None:
    return users_place(outward(frame))


def format_stack(frame: FrameType | None) -> str:
    places = [place for place in outward(frame) if not place[0].startswith(_PROBE)]
    return "\n".join(map(_format, places[:DEPTH]))


def format_places(places: Sequence[Place]) -> str:
    """The innermost ones, and the job's own among the rest."""
    own = [place for place in places[DEPTH:] if is_own(place)]
    return "\n".join(map(_format, (*places[:DEPTH], *own[:DEPTH])))


def current_frames() -> dict[int, FrameType]:
    """Of every thread but this one."""
    # Python 3.11 can deadlock if a garbage collection starts inside this call, so one that is due goes first.
    due_after = gc.get_threshold()[0]
    if gc.isenabled() and due_after and gc.get_count()[0] + 2 * (_thread._count() + 32) > due_after:
        gc.collect(0)
    frames = sys._current_frames()
    del frames[_thread.get_ident()]
    return frames


def busy_threads() -> str:
    """The stacks of the threads that run the job's code, or of all where none does."""
    frames = list(current_frames().values())
    busy = [frame for frame in frames if user_line(frame)]
    return "\n\n".join(map(format_stack, (busy or frames)[:4]))


def read_stack(text: str) -> list[Place]:
    """The places of a stack as `format_stack` and the C module write it."""
    return [
        (file, int(line), name) for file, line, name in re.findall(r"(?m)^(.+):(\d{1,9}) in (\S+)$", text)
    ]


def printed_places(text: str) -> list[Place]:
    """The places of a traceback as Python prints it, innermost first. A syntax error names no function."""
    frames = re.findall(r'(?m)^[ |]*File "([^"\n]+)", line (\d{1,9})(?:, in (\S+))?', text)
    return [(file, int(line), name or "<module>") for file, line, name in reversed(frames)]


def _format(place: Place) -> str:
    return f"{place[0]}:{place[1]} in {place[2]}"
