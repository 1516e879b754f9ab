"""Merges each source's observation of a signal into one, and says who sent it."""

from dataclasses import replace

from rayvitals.causes import Cause, Component, SenderKind
from rayvitals.diagnosis.node.incident_log import IncidentLog, subject
from rayvitals.diagnosis.node.state import Draft, ProcessRecord, State
from rayvitals.events import SignalCounted, SignalSeen
from rayvitals.facts import SignalReceived
from rayvitals.incident import Evidence, Sender
from rayvitals.rules.crashes import CRASH_SIGNALS
from rayvitals.settings.sources import SourceName

TERMINAL_SIGNALS = frozenset({"SIGINT", "SIGHUP", "SIGQUIT"})
#: `ray` is the command line tool, and the supervisor is how `ray job stop` ends a driver.
RAYS_SENDERS = ("raylet", "gcs_server", "ray", "ray::JobSupervi")
SAME_SIGNAL_SECONDS = 1.0
REMEMBERED = 16
#: How long a driver may take to save its work after it is told to stop. Beyond that, it has carried on.
STOPPING_SECONDS = 60.0


def cause_of(signal: str) -> Cause:
    return {"SIGINT": Cause.INTERRUPTED, "SIGKILL": Cause.KILLED}.get(signal, Cause.TERMINATED)


def latest(process: ProcessRecord, signal: str | None) -> SignalSeen | None:
    return next((seen for seen in reversed(process.signals) if seen.signal == signal), None)


def format_signal(seen: SignalSeen | None, signal: str) -> str:
    """Such as 'SIGTERM from bash (pid 412)'."""
    if seen is None or seen.sender_kind is SenderKind.UNKNOWN:
        return signal
    if seen.sender_kind in (SenderKind.KERNEL, SenderKind.TERMINAL):
        return f"{signal} from the {seen.sender_kind}"
    if seen.sender_kind is SenderKind.SELF:
        return f"{signal} from itself"
    if seen.sender is None:
        return f"{signal} from {'Ray' if seen.sender_kind is SenderKind.RAY else 'outside this container'}"
    return f"{signal} from {seen.sender.name or 'a process'} (pid {seen.sender.pid})"


def settle(log: IncidentLog, process: ProcessRecord) -> None:
    observations, process.new_signals = process.new_signals, []
    # The best informed first, so that the others are recognised as the same signal.
    observations.sort(key=lambda s: (s.hearsay, not _has_sender(s), s.source != SourceName.PROBE, s.time))
    kept: list[SignalReceived] = []
    for observation in observations:
        if not _already_known(process, kept, observation):
            kept.append(observation)
    for observation in sorted(kept, key=lambda s: s.time):
        seen = _attribute(log.state, process, observation, observations)
        process.signals = [*process.signals, seen][-REMEMBERED:]
        if process.child is None:
            log.events.append(SignalCounted(time=seen.time, process=process.identity(), seen=seen))
        if process.component is Component.DRIVER:
            _stop_driver(log, process, seen, observation)


def _has_sender(observation: SignalReceived) -> bool:
    return observation.by_kernel or observation.sender_pid is not None


def _already_known(process: ProcessRecord, kept: list[SignalReceived], new: SignalReceived) -> bool:
    alike = [old for old in kept if old.signal == new.signal]
    earlier = latest(process, new.signal)
    if new.hearsay or new.signal in CRASH_SIGNALS or new.signal == "SIGKILL":
        return bool(alike or earlier)
    if not _has_sender(new) and earlier is not None and new.time - earlier.time < SAME_SIGNAL_SECONDS:
        return True
    # A handler that raises the signal again is seen as the process signalling itself.
    raised_again = not _has_sender(new) or new.sender_pid == process.pid
    return any(
        abs(old.time - new.time) < SAME_SIGNAL_SECONDS
        and (old.source != new.source or (raised_again and old.sender_pid != process.pid))
        for old in alike
    )


def _attribute(
    state: State, process: ProcessRecord, observation: SignalReceived, others: list[SignalReceived]
) -> SignalSeen:
    pid, name = observation.sender_pid, observation.sender_name
    name = name or next((o.sender_name for o in others if o.sender_pid == pid and o.sender_name), None)
    if observation.by_kernel:
        kind = SenderKind.TERMINAL if observation.signal in TERMINAL_SIGNALS else SenderKind.KERNEL
    elif pid is None:
        kind = SenderKind.RAY if name in RAYS_SENDERS else SenderKind.UNKNOWN
    elif pid == process.pid:
        kind = SenderKind.SELF
    else:
        kind = SenderKind.RAY if pid in state.ray_pids or name in RAYS_SENDERS else SenderKind.EXTERNAL
    sender = Sender(pid, name) if pid and not observation.by_kernel else None
    return SignalSeen(time=observation.time, signal=observation.signal, sender_kind=kind, sender=sender)


def _stop_driver(
    log: IncidentLog, process: ProcessRecord, seen: SignalSeen, observation: SignalReceived
) -> None:
    """Reported at once, since Tune swallows the signal, takes its time and then exits with 0."""
    after_shutdown = process.goodbye and process.goodbye.time < seen.time and not observation.hearsay
    if seen.signal not in ("SIGINT", "SIGTERM") or seen.sender_kind is SenderKind.RAY or after_shutdown:
        return
    if log.state.is_ended_by_its_worker(process, seen.time):
        return
    earlier = log.state.incident(process.stop_id)
    recent = earlier is not None and seen.time - (earlier.last_time or 0) < STOPPING_SECONDS
    job = log.state.submission_of(process)
    if (earlier and recent and not earlier.recovered) or (job and job.stopping):
        return
    text = format_signal(seen, seen.signal)
    draft = Draft(
        cause=cause_of(seen.signal),
        summary=f"{subject(process)} received {text}.",
        evidence=(Evidence(observation.source, text),),
        signal=seen.signal,
        sender=seen.sender,
        may_be_handled=seen.signal == "SIGINT",
    )
    process.incident_id, process.incident_time = log.report(process, draft, seen.time), seen.time
    process.stop_id = process.incident_id
    if process.interactive and seen.signal == "SIGINT":
        log.recover(process.stop_id, seen.time)


def ended_of_a_stop(driver: ProcessRecord, code: int | None) -> bool:
    """A scheduler's grace after SIGTERM can be long, so then only a success shows that it carried on."""
    caught = driver.winding_down is not None and driver.winding_down.catches_interrupts and not code
    interrupt = None if driver.interactive or caught else latest(driver, "SIGINT")
    terminate = latest(driver, "SIGTERM")
    recent = any(
        seen and driver.death_time() - seen.time < STOPPING_SECONDS for seen in (interrupt, terminate)
    )
    return driver.stop_id is not None and (recent or bool(terminate and code))


def settle_stop(log: IncidentLog, driver: ProcessRecord, code: int | None) -> str | None:
    """At a driver's end: returns the incident of the signal that ended it, or else marks it recovered."""
    incident = log.state.incident(driver.stop_id)
    if incident is None:
        return None
    ended = ended_of_a_stop(driver, code)
    outcome = (
        replace(incident, may_be_handled=False, recovered=False)
        if ended
        else replace(incident, recovered=True)
    )
    log.amend(outcome, driver.death_time())
    return incident.id if ended else None
