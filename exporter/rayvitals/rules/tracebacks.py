"""Names the cause of a Python traceback, whether the probe recorded it or a log shows it."""

import re
from collections import deque
from dataclasses import replace

from rayvitals.causes import Cause, Family, Phase
from rayvitals.finding import Finding
from rayvitals.rules.crashes import INSTALLED, phase_in
from rayvitals.rules.matching import Rulebook
from rayvitals.rules.precedence import ORDINARY, strongest

FRAME = re.compile(
    r'Traceback \(most recent|File "[^"]+", line \d|^Cell In ?\[\d+\]|^File \S+:\d|^(?:-+>|\u2771) \d+ '
    r"|^\S+\.pyx?(?::\d+)? in [\w<]"
)
EXCEPTION = re.compile(
    r"(?:\S.{0,100}?[\]):|-] +['\"`]?(?=[\w.]{1,200}(?:Error|Exception): ))??"
    r"(?!(?:Error|ERROR|Message|Reason): )"
    r"((?:\w{1,80}\.){0,8}(?:_?[A-Z]\w{0,80}|(?<=\.)(?:\w{0,8}error|timeout)))"
    r"(?:\(\w{1,80}\))?(?::(?: |$)|$)"
)
#: Inside a traceback, an exception is known by its name behind any prefix.
_PREFIXED_EXCEPTION = re.compile(r"(?!.*\b(?:raise|except) ).{0,200}? ([\w.]{1,200}(?:Error|Exception)): ")
_ERROR_NAME = re.compile(r"(?:.Error|Exception|Failure|NotFound|StopIteration|^queue\.(?:Empty|Full))$")
_CLASS_NAME = re.compile(r"\.|^[A-Z][a-z]+[A-Z][a-z]")
#: Outside a traceback, these are a measurement and the statuses of Ray's C++ code.
_NO_EXCEPTION = re.compile(r"Error: -?\d*\.\d+(?:e-?\d+)?$| (?:IO|Rpc)Error: ")
#: A call or an assignment, as Python quotes it under its frame.
_STATEMENT = re.compile(r"(?:(?:return|await|yield|with) |[\w.]+ = )*[a-z_][\w.]*\(.*[),:]$")
#: Python underlines or shortens a statement of many lines. IPython and rich number the lines around it.
_UNDERLINE = re.compile(r"[~^]+$|\.\.\.<\d+ lines>|\d{1,5}(?: |$)")
_TASK = re.compile(r"ray::\S{1,300} \(pid=")
_DEATH = re.compile(r"(?:RayActor|ActorDied|WorkerCrashed|NodeDied|OwnerDied)Error")
#: These are about a value, and their messages often repeat it.
_ABOUT_A_VALUE = re.compile(
    r"(?:Value|Key|Index|Lookup|Type|Attribute|Name|Assertion|Syntax|[DE][en]code|Validation|Parser?)Error$"
)
_QUOTED = re.compile(r"""(?<!\w)b?(?:'[^']*(?:'|$)|"[^"]*(?:"|$))""")
_HANDLING, _CAUSED = "During handling of the above", "The above exception was the direct"
#: How many lines without a frame end a traceback.
_REACH = 6
_MOST_LINES = 1000


def classify_traceback(text: str, rulebook: Rulebook, phase: Phase | None = None) -> Finding | None:
    """None for an ordinary exception. `phase` is the collective setup call that raised it, if any."""
    findings = read_traceback(text, rulebook, phase)
    # The agent sees exits, and the deaths of Ray's workers, for itself. Quoted here, they are no new failure.
    ignored = {Cause.UNKNOWN, Cause.EXITED}
    if any(rulebook.rules[finding.order].relayed for finding in findings):
        ignored = {cause for cause in Cause if cause.family is Family.PROCESS}
    finding = strongest(finding for finding in findings if finding.cause not in ignored)
    return finding if finding and finding.cause is not Cause.APPLICATION_ERROR else None


def read_traceback(text: str, rulebook: Rulebook, phase: Phase | None = None) -> list[Finding]:
    traceback = Traceback(rulebook)
    for line in text.splitlines()[-_MOST_LINES:]:
        # An exception group draws a margin.
        if line := line.lstrip(" |").rstrip():
            traceback.read(line, rulebook.scan(line), phase)
    return traceback.findings


class Traceback:
    """One exception and those chained to it, read a line at a time."""

    def __init__(self, rulebook: Rulebook) -> None:
        #: What its lines say, without the ordinary exceptions that a named cause in it explains.
        self.findings: list[Finding] = []
        #: The exception's class, if the last line raised one.
        self.raised: str | None = None
        self._rulebook = rulebook
        self._frames: deque[str] = deque(maxlen=200)
        self._phase: Phase | None = None
        self._lines_left = 0
        self._after_frame = False
        self._wraps_death = False
        #: How many findings belong to exceptions that were being handled, and so happened by themselves.
        self._handled = 0

    def is_open(self) -> bool:
        return self._lines_left > 0

    def continues(self, text: str) -> bool:
        """Whether the next line of the same process is part of this traceback."""
        if FRAME.search(text, 0, 500):
            return not self.raised
        return self._lines_left > 1 or text.startswith((_HANDLING, _CAUSED))

    def read(self, text: str, findings: list[Finding], phase: Phase | None = None) -> list[Finding]:
        """Takes a line and what the line rules found in it. Returns what it means in this traceback."""
        is_source = self._after_frame and (
            _STATEMENT.match(text[:400]) or (findings and not self._rulebook.scan(_QUOTED.sub("''", text)))
        )
        self._after_frame = bool(FRAME.search(text, 0, 500))
        self._lines_left = max(0, self._lines_left - 1)
        if self._after_frame or _TASK.search(text) or (self._lines_left and _UNDERLINE.match(text)):
            self._lines_left = _REACH
        if text.startswith(_HANDLING):
            self._handled = len(self.findings)
        self.raised = self._exception(text)
        # Ray's heading of a task error names a class too, but the exception itself is still to come.
        if self.raised and "ray::" in text:
            self.raised = None
        if self._after_frame or not (self._frames or self.raised):
            self._frames.append(text[:500])
            self._phase = phase_in(text) or self._phase
        if self.raised:
            findings = self._judge(text, self.raised, findings, phase or self._phase)
            self._lines_left = 0
            self._wraps_death |= bool(_DEATH.search(self.raised))
        elif is_source:
            return []
        for finding in findings:
            self._keep(finding)
        return findings

    def _exception(self, text: str) -> str | None:
        inside = self.is_open()
        found = EXCEPTION.match(text) or (_PREFIXED_EXCEPTION.match(text) if inside else None)
        if not found or found[1].endswith("Exit"):
            return found[1] if found and inside and found[1] == "SystemExit" else None
        if found[1].endswith("Warning"):
            # Ray raises DeprecationWarning. A warning that is only printed starts with its file.
            return found[1] if inside and text.startswith(f"{found[1]}: ") else None
        if _ERROR_NAME.search(found[1]):
            return found[1] if inside or (": " in text and not _NO_EXCEPTION.search(text)) else None
        return found[1] if inside and _CLASS_NAME.search(found[1]) and ": " in text else None

    def _judge(
        self, text: str, exception: str, findings: list[Finding], phase: Phase | None
    ) -> list[Finding]:
        if findings and _ABOUT_A_VALUE.search(exception):
            findings = self._in_its_own_words(text, exception, findings)
        certain = [finding for finding in findings if not finding.only_with]
        finding = self._rulebook.match_exception(text, exception, self._frames or [""], phase, certain)
        if finding is None:
            return findings
        # An exception that is chained to Ray's report of a death only passes that death on.
        if self._wraps_death and finding.cause in ORDINARY:
            return findings
        # Without its frames, it may be one that the program only logged.
        if finding.cause in ORDINARY and not self.is_open():
            finding = replace(finding, vague=True)
        return [*([] if certain else findings), finding]

    def _in_its_own_words(self, text: str, exception: str, findings: list[Finding]) -> list[Finding]:
        """Without what the message only quotes. The job's own code may put a value after a colon, too."""
        head, name, message = text.partition(f"{exception}: ")
        message = _QUOTED.sub("''", message)
        if self.is_open() and not INSTALLED.search(self._frames[-1]):
            message = message.partition(": ")[0]
        own = {finding.cause for finding in self._rulebook.scan(head + name + message)}
        return [f for f in findings if f.cause in own or self._rulebook.rules[f.order].from_user]

    def _keep(self, finding: Finding) -> None:
        if _names_a_cause(finding):
            later = self.findings[self._handled :]
            self.findings[self._handled :] = [f for f in later if f.cause is not Cause.APPLICATION_ERROR]
        elif finding.cause is Cause.APPLICATION_ERROR and any(map(_names_a_cause, self.findings)):
            return
        if len(self.findings) < 100:
            self.findings.append(finding)


def _names_a_cause(finding: Finding) -> bool:
    return not finding.only_with and finding.cause not in (Cause.APPLICATION_ERROR, Cause.UNKNOWN)
