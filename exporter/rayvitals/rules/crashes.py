"""Reads the banner and stacks that a fatal signal leaves in one process's output, and names the cause."""

import json
import re
from dataclasses import replace
from itertools import takewhile

from rayvitals.causes import Cause, Component, Phase
from rayvitals.finding import CrashReport, Frame
from rayvitals.masking import excerpt

CRASH_SIGNALS = frozenset({"SIGSEGV", "SIGABRT", "SIGBUS", "SIGILL", "SIGFPE", "SIGTRAP", "SIGSYS"})
#: What the death of each of Ray's daemons means.
DAEMON_CAUSES = {
    Component.RAYLET: Cause.NODE_LOST,
    Component.GCS_SERVER: Cause.GCS_UNREACHABLE,
    Component.DASHBOARD_AGENT: Cause.AGENT_DIED,
    Component.RUNTIME_ENV_AGENT: Cause.AGENT_DIED,
    Component.LOG_MONITOR: Cause.LOG_MONITOR_FAILED,
    Component.DASHBOARD: Cause.DASHBOARD_DIED,
}
PHASES = {Phase.RENDEZVOUS: "the rendezvous", Phase.MODEL_WRAP: "the model's wrapping (DDP or FSDP)"}
#: torch's frames in each phase, and what Ray Train logs as it begins.
_PHASE_SIGNS = {
    Phase.RENDEZVOUS: re.compile(
        r"Setting up process group|in init_process_group|in _env_rendezvous_handler|in _create_c10d_store"
    ),
    Phase.MODEL_WRAP: re.compile(
        r"Wrapping provided model in|in _verify_param_shape_across|in _sync_module_st"
    ),
}
_SIGNAL_OF_WORDS = {
    "segmentation fault": "SIGSEGV",
    "aborted": "SIGABRT",
    "bus error": "SIGBUS",
    "illegal instruction": "SIGILL",
    "floating point exception": "SIGFPE",
    "floating-point exception": "SIGFPE",
    "access violation": "SIGSEGV",
    "stack overflow": "SIGSEGV",
    "int divide by zero": "SIGFPE",
}
_WORDS = "|".join(_SIGNAL_OF_WORDS)
#: The first line of a crash, from absl, glog, faulthandler, UCX, Open MPI or gdb.
BANNER = (
    r"(SIG[A-Z]{3,4}) (?:\(@0x[0-9a-f]+\) )?received (?:at time|by PID)"
    rf"|(?:Fatal Python error: |Windows fatal exception: |Caught signal \d+ \(|\] Signal: "
    rf"|(?:received|terminated with) signal SIG\w+, )({_WORDS})"
)
_BANNER = re.compile(BANNER, re.IGNORECASE)
_LOG_PREFIX = re.compile(r"^\[\d{4}-[^\]]{10,60}\] (?:\([\w.-]+\) )?\w+\.cc:\d+: ")
_ADDRESS = r"(?P<address>0x[0-9a-fA-F]{1,16})"
_FRAMES = (
    re.compile(rf"(?:^|[ :\]])@ +{_ADDRESS} +(?:(?:\(unknown\)|\d+) +)?(?P<symbol>\S.*)"),
    re.compile(rf"^(?:#\d{{1,3}} +)?{_ADDRESS} in (?P<symbol>[^ ]+)(?:.* from (?P<library>/\S+))?"),
    re.compile(rf"(?:^| )\d{{1,3}} +{_ADDRESS} (?P<symbol>[^ ]+)"),
    re.compile(rf"^frame #\d+: (?P<symbol>.*?) \+ 0x\w+ \({_ADDRESS} in (?P<library>[^)]+)\)"),
    re.compile(
        r"(?:^| )(?P<library>[^\s(]{1,300}) ?\((?P<symbol>[^+)]{0,500})(?:\+0x\w+)?\)"
        rf"(?: ?\[{_ADDRESS}\](?: (?P<demangled>.+))?|$)"
    ),
)
_NO_SYMBOL = re.compile(r"^(?:\(unknown\)|<unknown function>|\?*)$|at least")
_PYTHON_FRAME = re.compile(r'File "([^"]+)", line (\d+) in (\S+)')
INSTALLED = re.compile(r"(?i)(?:site|dist)-packages|[/\\]lib[/\\]python\d|\\lib\\|^<|/ray/(?:_private|util)/")
_ABORT = re.compile(
    r"terminate called |what\(\): |terminating (?:with|due to) uncaught|Assertion .{1,300} failed"
    r"|Check failed"
    r"|Fatal Python error: |(?:free|malloc|realloc|munmap_chunk)\(\): |double free|corrupted (?:size|double)"
    r"|stack smashing|LLVM ERROR|panicked at"
)
#: What follows an exception's message: torch's stack of the throw, or Ray's of the abort.
_AFTER_MESSAGE = re.compile(r"$|Exception raised from|frame #|Stack trace")
_MESSAGE_LINES = 8
_RAISING = re.compile(
    r"(?:__GI_|__)?(?:raise|abort|gsignal|kill|pthread_kill\w*|restore_rt|sigaction|assert_fail\w*"
    r"|libc_message|cxa_\w+|_sigtramp)\b"
)
_HANDLING = re.compile(
    r"absl::|google::|faulthandler|_Unwind_|terminate|Terminate|ucs_(?:handle|debug|error)"
    r"|RayLog|SpdLogMessage|ray::operator<<|FailureSignalHandler|WriteFailureMessage|_ZN3raylsE"
)
_ABORT_LIBRARY = re.compile(r"lib(?:c|pthread|ucs|stdc\+\+|gcc_s)[.-]")
_TRAMPOLINE_LIBRARY = re.compile(r"lib(?:c|pthread)[.-]")
_COLLECTIVE = re.compile(r"(?i)[nrh]ccl|gloo")
_COLLECTIVE_CALL = re.compile(r"[nrh]ccl[A-Z]")
_RAYLET_CODE = re.compile(r"ray::raylet::(?:NodeManager|WorkerPool)|plasma::(?:PlasmaStore::|internal_)")
_MOST_FRAMES = 64
_MOST_LINES = 40
_LONGEST_LINE = 2000
# Lines that may part a crash from its abort message, or its banner from another handler's.
_NEARBY = 40


def phase_in(line: str) -> Phase | None:
    return next((phase for phase, sign in _PHASE_SIGNS.items() if sign.search(line)), None)


def banner_signal(line: str) -> str | None:
    banner = _BANNER.search(line)
    return (banner[1] or _SIGNAL_OF_WORDS[banner[2].lower()]).upper() if banner else None


def read_frame(line: str) -> Frame | None:
    for pattern in _FRAMES if "0x" in line else ():
        if found := pattern.search(line):
            parts = found.groupdict()
            library = parts.get("library")
            if library and not parts["address"] and "/" not in library:
                return None
            symbol = (parts.get("demangled") or parts["symbol"]).strip().removesuffix("()")
            return Frame(
                int(parts["address"], 16) if parts["address"] else None,
                None if _NO_SYMBOL.search(symbol) else excerpt(symbol, limit=200),
                excerpt(library) if library else None,
            )
    return None


def read_crash(text: str) -> CrashReport | None:
    """The last crash in one process's output."""
    report: CrashReport | None = None
    abort, abort_line, last_line, in_other_thread = "", 0, 0, False
    lines = _messages(text)
    for number, line in enumerate(lines):
        nearby = number - last_line <= _NEARBY
        if signal := banner_signal(line):
            # Several handlers report one signal, each with a banner of its own.
            if not (report and report.signal == signal and nearby) or _has_other_time(report, line):
                said = abort if signal == "SIGABRT" and number - abort_line <= 3 * _NEARBY else ""
                report = CrashReport(signal=signal, abort_message=said or None)
                abort, in_other_thread = "", False
            report, last_line = _with_line(report, line), number
        elif _ABORT.search(line):
            said = excerpt(line, limit=1000)
            if "what():" in line:
                before = f"{abort} " if number - abort_line == 1 else ""
                rest = takewhile(_goes_on, lines[number + 1 : number + _MESSAGE_LINES])
                said = "\n".join([before + said, *map(excerpt, rest)]).strip()
            abort, abort_line = said, number
        elif not (report and nearby):
            continue
        elif line.startswith(("Thread 0x", "Current thread 0x", "Stack (most")):
            in_other_thread, last_line = line.startswith("Thread"), number
        elif python := _PYTHON_FRAME.search(line):
            report, last_line = _with_python_frame(report, python, in_other_thread), number
        elif frame := read_frame(line):
            last_line = number
            if len(report.frames) < _MOST_FRAMES and frame not in report.frames:
                report = _with_line(replace(report, frames=(*report.frames, frame)), line)
    return report


def _goes_on(line: str) -> bool:
    """Whether a line still belongs to the message of the exception above it."""
    return not (_AFTER_MESSAGE.match(line) or banner_signal(line) or _ABORT.search(line))


def _has_other_time(report: CrashReport, banner: str) -> bool:
    timed = [line for line in report.lines if "at time=" in line]
    return bool(timed) and "at time=" in banner and excerpt(banner) not in timed


def _with_python_frame(report: CrashReport, frame: re.Match[str], in_other_thread: bool) -> CrashReport:
    path, number, function = frame.groups()
    in_call = report.in_collective_call or bool(_COLLECTIVE_CALL.match(function))
    report = replace(report, phase=report.phase or phase_in(frame.string), in_collective_call=in_call)
    if report.python_line or in_other_thread or INSTALLED.search(path):
        return report
    name = path.replace("\\", "/").rpartition("/")[2]
    return _with_line(replace(report, python_line=excerpt(f"{name}:{number} in {function}")), frame.string)


def _with_line(report: CrashReport, line: str) -> CrashReport:
    return replace(report, lines=tuple(dict.fromkeys([*report.lines, excerpt(line)]))[:_MOST_LINES])


def classify_crash(
    report: CrashReport,
    who: str,
    component: Component | None,
    phase: Phase | None,
    backend: str | None = None,
    signal: str | None = None,
) -> tuple[Cause, str]:
    """The cause and the summary. `signal` replaces the report's own, and may name its sender."""
    phase = phase or report.phase
    summary = f"{who} crashed with {signal or report.signal}"
    if place := format_frame(top_frame(report)):
        summary += f" in {place}"
    if report.python_line:
        summary += f", called from {report.python_line}"
    if phase:
        summary += f", during {PHASES[phase]} with {backend}" if backend else f", during {PHASES[phase]}"
    if phase or report.in_collective_call or in_collective_library(report):
        return Cause.COLLECTIVE_CRASH, f"{summary}."
    if any(_RAYLET_CODE.search(frame.symbol or "") for frame in report.frames):
        component = Component.RAYLET
    return DAEMON_CAUSES.get(component or Component.WORKER, Cause.NATIVE_CRASH), f"{summary}."


def format_frame(frame: Frame | None) -> str:
    if frame and frame.symbol and frame.library:
        return f"{frame.symbol} ({frame.library})"
    return (frame.symbol or frame.library or "") if frame else ""


def top_frame(report: CrashReport) -> Frame | None:
    """The innermost frame that is not signal plumbing; a named one if there is any."""
    has_counter = any("PC: @" in line for line in report.lines)
    # A handler that runs first passes the signal on with raise(), which the next one's stack then shows.
    passed_on = has_counter and "Fatal Python error" in report.lines[0]
    raised = any(_RAISING.match(frame.symbol or "") for frame in report.frames[:1])
    if report.signal == "SIGABRT" or passed_on or raised:
        frames = [frame for frame in report.frames if not _is_plumbing(frame)]
    else:
        frames = _from_the_fault(report, start=1 if has_counter else 0)
    return next((frame for frame in frames if frame.symbol or frame.library), frames[0] if frames else None)


def in_collective_library(report: CrashReport) -> bool:
    return any(_COLLECTIVE.search(f"{frame.symbol} {_file_name(frame)}") for frame in report.frames)


def _file_name(frame: Frame) -> str:
    return (frame.library or "").rpartition("/")[2]


def _is_plumbing(frame: Frame) -> bool:
    if frame.symbol:
        return bool(_RAISING.match(frame.symbol) or _HANDLING.search(frame.symbol))
    return bool(_ABORT_LIBRARY.match(_file_name(frame)))


def _from_the_fault(report: CrashReport, start: int) -> list[Frame]:
    """The faulting instruction counts wherever it is. Of libc, only the way into the handler is plumbing."""
    frames, handler_passed = list(report.frames[:start]), False
    for frame in report.frames[start:]:
        if not handler_passed and _TRAMPOLINE_LIBRARY.match(_file_name(frame)):
            handler_passed = True
        elif not _is_plumbing(frame) or (handler_passed and not frame.symbol):
            frames.append(frame)
    return frames


def _messages(text: str) -> list[str]:
    lines = []
    for line in text.splitlines():
        if line.startswith("{"):
            try:
                line = str(json.loads(line)["message"])
            except (ValueError, KeyError, RecursionError):
                continue
        lines += [_LOG_PREFIX.sub("", part[:_LONGEST_LINE].strip()).strip() for part in line.split("\n")]
    return lines
