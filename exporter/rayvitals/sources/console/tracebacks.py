"""Follows one process through its Python tracebacks, and judges the exception at the end of each."""

import re
from dataclasses import replace

from rayvitals.causes import Cause, advice, meaning
from rayvitals.finding import Finding
from rayvitals.masking import excerpt
from rayvitals.sources.console.lines import Process
from rayvitals.sources.console.processes import task_process

#: The rule of an exception that no other rule knows.
EXCEPTION = "exception"
#: The rule of an exception that Ray's own code raised.
RAYS_EXCEPTION = "rays-exception"
_EXCEPTION = re.compile(
    r"(?:\S.{0,100}?[\]):|-] +['\"`]?(?=[\w.]{1,200}(?:Error|Exception): ))??"
    r"(?!(?:Error|ERROR|Message|Reason): )"
    r"((?:\w{1,80}\.){0,8}(?:_?[A-Z]\w{0,80}|(?<=\.)(?:\w{0,8}error|timeout)))"
    r"(?:\(\w{1,80}\))?(?::(?: |$)|$)"
)
#: Inside a traceback, an exception is known by its name behind any gutter.
_GUTTERED_EXCEPTION = re.compile(r"(?!.*\b(?:raise|except) ).{0,200}? ([\w.]{1,200}(?:Error|Exception)): ")
_ERROR_NAME = re.compile(r"(?:.Error|Exception|Failure|NotFound|StopIteration|^queue\.(?:Empty|Full))$")
_CLASS_NAME = re.compile(r"\.|^[A-Z][a-z]+[A-Z][a-z]")
#: Outside a traceback, these are a measurement and the statuses of Ray's C++ code.
_NO_EXCEPTION = re.compile(r"Error: -?\d*\.\d+(?:e-?\d+)?$| (?:IO|Rpc)Error: ")
_FRAME = re.compile(r'Traceback \(most recent|File "[^"]+", line \d|^Cell In ?\[\d+\]|^File \S+:\d|^-+> \d+ ')
_RAYS_FRAME = re.compile(r'File "(?:[^"]*(?:-packages|python))?[/\\]ray[/\\]')
#: A call or an assignment, as Python quotes it under its frame.
_STATEMENT = re.compile(r"(?:(?:return|await|yield|with) |[\w.]+ = )*[a-z_][\w.]*\(.*[),:]$")
#: Python underlines or shortens a statement of many lines.
_UNDERLINE = re.compile(r"[~^]+$|\.\.\.<\d+ lines>")
#: Exceptions that only pass on a failure from elsewhere.
_RELAY = re.compile(
    r"ray\.exceptions\.(?!RayTaskError|GetTimeout)|ProcessRaised|UserCodeException"
    r"|(?:Tune|TrainingFailed|WorkerGroup\w*|ChildFailed|Controller|CalledProcess|RayActor|ActorDied"
    r"|Cancelled|EngineDead|Dist(?:Backend|Network)?|Rpc)Error"
)
_POINTS_ELSEWHERE = re.compile(
    r"(?i)see (?:the )?(?:root cause above|stack trace (?:\(above\) )?for (?:the )?root)"
)
#: Ray's own code raises it too, to end a worker that was told to stop.
_SYSTEM_EXIT = re.compile(r"SystemExit(?:$|: )")
_USERS_MISTAKE = re.compile(
    r"RaySystemError: System error: (?:No module named|Can.t get attribute|cannot import|Ray has not been)"
)
_DEATH = re.compile(r"(?:RayActor|ActorDied|WorkerCrashed|NodeDied|OwnerDied)Error")
_BROKEN_LINK = re.compile(r"EOFError|GetTimeoutError|BrokenPipe|Connection\w*Error|ForkAwareLocal")
#: The program goes on after the traceback that follows one of these lines, or holds one.
_HARMLESS_HEADING = re.compile(
    r"Exception ignored (?:in|on)|Error in atexit|--- Logging error ---|Error in sys\.excepthook"
    r"|(?i:\b(?:retrying|will retry|falling back|ignoring|ignored)\b)"
)
_CHAINED = re.compile(r"During handling of the above|The above exception was the direct")
_HARMLESS_FRAME = re.compile(
    r"in start_api_server|in __ray_terminate__|(?:reporter|metrics|event)_agent\.py|resource_tracker\.py"
    r"|in discover_pjrt_plugins"
)
#: vLLM and its like log every line of a traceback with its level.
_WARNED = re.compile(r"(?:WARNING|INFO|DEBUG) \d\d-\d\d ")
_RAYS_WARNING = re.compile(r"\b(?:WARNING|INFO|DEBUG) \w+\.py:\d+ -- ")
#: An exception that reaches the top of one of Ray's own programs ends that program.
_PROGRAM = re.compile(r'ray[/\\](\S{1,60})\.py", line \d+, in <module>')
_PROGRAMS = {
    "dashboard/agent": Cause.AGENT_DIED,
    "new_dashboard/agent": Cause.AGENT_DIED,
    "_private/runtime_env/agent/main": Cause.AGENT_DIED,
    "workers/default_worker": Cause.WORKER_START_FAILED,
    "workers/setup_worker": Cause.WORKER_START_FAILED,
    "_private/workers/default_worker": Cause.WORKER_START_FAILED,
    "_private/workers/setup_worker": Cause.WORKER_START_FAILED,
}
_DASHBOARD_HEADING = "it contains the error message from the dashboard"
_DASHBOARD_FRAME = re.compile(r"ray[/\\](?:new_)?dashboard[/\\](?:dashboard|head)\.py")
_RUNTIME_ENV_FRAME = re.compile(
    r"ray[/\\]\S{0,40}(?:runtime_env[/\\](?:pip|uv|conda|conda_utils|packaging|working_dir|py_modules|plugin)"
    r"|setup_runtime_env)\.py"
    r'|runtime_env_agent\.py", line \d+, in \w*(?:CreateRuntimeEnv|setup_runtime_env)'
)
#: Under such a frame, an error with such words has a narrower cause than it has alone.
_PLACES = (
    (
        re.compile(
            r"multiprocessing[/\\](?:reductions|synchronize|shared_memory)\.py|in _share_(?:fd|memory)"
        ),
        re.compile(r"No space left"),
        Cause.SHM_EXHAUSTED,
    ),
    (
        re.compile(r"in _worker_loop|in DataLoader worker process"),
        re.compile(r"(?i)cuda.*initialization error"),
        Cause.DEVICE_FORKED,
    ),
    (re.compile(r"gcs_(?:utils|pubsub|client)\.py"), re.compile(r"RpcError"), Cause.GCS_UNREACHABLE),
)
#: How many lines without a frame end a traceback.
_REACH = 6
_AFTER_EVERY_RULE = 1 << 20


class Traceback:
    def __init__(self) -> None:
        #: The worker that the traceback is from, if Ray's heading names it.
        self.task: Process | None = None
        self._lines_left = 0
        self._harmless = False
        self._just_ended = False
        self._lines_since_frame = _REACH
        #: The last exception reported a death elsewhere, so one that is chained to it only wraps it.
        self._wraps_death = False
        self._in_ray = False
        self._program: Cause | None = None
        self._narrower: dict[re.Pattern[str], Cause] = {}

    def read(self, text: str) -> Process | None:
        """Takes the process's next line. Returns the worker that it names, if it is a task's heading."""
        self._lines_left = max(0, self._lines_left - 1)
        self._lines_since_frame += 1
        if task := task_process(text):
            self.task, self._lines_left, self._program, self._harmless = task, _REACH, None, False
            self._wraps_death = self._in_ray = False
        elif _FRAME.search(text, 0, 500):
            if self._just_ended:
                self._harmless = self._wraps_death = False
            self._lines_left, self._lines_since_frame = _REACH, 0
            self._in_ray = bool(_RAYS_FRAME.search(text))
            self._harmless |= bool(_HARMLESS_FRAME.search(text) or _WARNED.match(text))
            self._narrower |= {words: cause for frame, words, cause in _PLACES if frame.search(text)}
            if "in main_loop" in text:
                self._program = None
            elif 'log_monitor.py"' in text:
                self._program = Cause.LOG_MONITOR_FAILED
            elif _DASHBOARD_FRAME.search(text):
                self._program = Cause.DASHBOARD_DIED
            elif _RUNTIME_ENV_FRAME.search(text):
                self._program = Cause.RUNTIME_ENV_FAILED
            elif program := _PROGRAM.search(text):
                self._program = _PROGRAMS.get(program[1].replace("\\", "/"), self._program)
        elif self._lines_left and _UNDERLINE.match(text):
            self._lines_left = _REACH
        elif not self._lines_left and not _CHAINED.match(text):
            self.task = None
            self._program = Cause.DASHBOARD_DIED if _DASHBOARD_HEADING in text else None
            self._narrower, self._wraps_death = {}, False
            self._harmless = bool(_HARMLESS_HEADING.search(text)) and not _EXCEPTION.match(text)
        self._just_ended = False
        return task

    def is_open(self) -> bool:
        return self._lines_left > 0 and not self._harmless

    def judged(self, text: str, findings: list[Finding]) -> list[Finding]:
        """The line's findings, given the traceback that it may end."""
        if _SYSTEM_EXIT.match(text) and self._lines_left and not self._in_ray and not self._harmless:
            self._lines_left, self._just_ended = 0, True
            return findings or [_own_exit(text)]
        exception = self._exception(text)
        if exception is None:
            return [] if self._lines_since_frame == 1 and _STATEMENT.match(text[:400]) else findings
        if "ray::" in text:
            # The heading is all there is of a task's error if the log is cut off after it.
            heading = replace(self._finding(text, text.partition(":")[0]), rule="task-heading", vague=True)
            return findings or [heading]
        if all(finding.only_with for finding in findings):
            findings = [*findings, self._finding(text, exception)]
        for cause in (cause for words, cause in self._narrower.items() if words.search(text)):
            findings = [
                replace(f, cause=cause, summary=meaning(cause), advice=advice(cause)) for f in findings
            ]
        if not self._lines_left and _RAYS_WARNING.search(text):
            findings = [outlived(f) if f.rule == EXCEPTION else f for f in findings]
        if self._harmless and self._program is not Cause.AGENT_DIED:
            findings = [f if f.stands_alone else replace(f, only_with=frozenset({f.cause})) for f in findings]
        self._lines_left, self._just_ended = 0, True
        self._wraps_death |= bool(_DEATH.search(exception))
        return findings

    def _exception(self, text: str) -> str | None:
        found = _EXCEPTION.match(text) or (self._lines_left and _GUTTERED_EXCEPTION.match(text))
        if not found or found[1].endswith(("Warning", "Exit")):
            return None
        if _ERROR_NAME.search(found[1]):
            return found[1] if self._lines_left or (": " in text and not _NO_EXCEPTION.search(text)) else None
        return found[1] if self._lines_left and _CLASS_NAME.search(found[1]) and ": " in text else None

    def _finding(self, text: str, exception: str) -> Finding:
        if self._program:
            rule, cause = "program-exception", self._program
        elif self._wraps_death or _is_relay(text, exception):
            rule, cause = "relayed-exception", Cause.UNKNOWN
        elif _BROKEN_LINK.search(text):
            rule, cause = "broken-link", Cause.APPLICATION_ERROR
        else:
            rule = RAYS_EXCEPTION if self._in_ray and self._lines_left else EXCEPTION
            cause = Cause.APPLICATION_ERROR
        return Finding(
            rule=rule,
            cause=cause,
            text=excerpt(text),
            summary=excerpt(text, limit=160) if cause is Cause.APPLICATION_ERROR else meaning(cause),
            advice=advice(cause),
            vague=rule in ("relayed-exception", "broken-link") or not self._lines_left,
            order=_AFTER_EVERY_RULE,
        )


def open_traceback(text: str) -> Finding:
    return Finding(
        rule="open-traceback",
        cause=Cause.UNKNOWN,
        text=excerpt(text),
        summary="The log ends inside a traceback, before its exception.",
        advice=advice(Cause.UNKNOWN),
        vague=True,
    )


def outlived(finding: Finding) -> Finding:
    """An exception that its process seems to have got past. It counts if something else says otherwise."""
    return replace(finding, only_with=frozenset({Cause.UNKNOWN, Cause.APPLICATION_ERROR}))


def _own_exit(text: str) -> Finding:
    return Finding(
        rule="own-exit",
        cause=Cause.EXITED,
        text=excerpt(text),
        summary=meaning(Cause.EXITED),
        advice=advice(Cause.EXITED),
        vague=True,
        # A script may well end so; a worker that something still waits for may not.
        only_with=frozenset({Cause.UNKNOWN} if text in ("SystemExit", "SystemExit: 0") else ()),
    )


def _is_relay(text: str, exception: str) -> bool:
    return bool(
        (_RELAY.search(exception) and not _USERS_MISTAKE.search(text)) or _POINTS_ELSEWHERE.search(text)
    )
