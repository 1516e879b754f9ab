"""Takes each sample of the node's memory, and warns while that is running out or nearly full."""

from rayvitals import events, facts
from rayvitals.diagnosis.node.incident_log import IncidentLog
from rayvitals.diagnosis.node.memory import culprit
from rayvitals.diagnosis.node.memory.forecast import forecast
from rayvitals.diagnosis.node.memory.history import Notice, Whose
from rayvitals.diagnosis.node.memory.holders import whose
from rayvitals.memory import NEARLY_FULL, Usage

OUTSIDE = Whose("memory outside Ray")
#: One noisy sample does not end a forecast.
HOLD_SECONDS = 14.0
#: A node that stays nearly full says so again after this long, or when it is this much fuller.
RENEW_SECONDS, FULLER = 240.0, 0.01
#: A sawtooth that keeps touching the line must not fill the journal.
CALM_SECONDS = 30.0


def on_sample(log: IncidentLog, sample: facts.MemorySampled) -> None:
    known = ((log.state.processes.get(tree.pid), tree) for tree in sample.trees)
    trees = [(process.life_id, whose(process), tree) for process, tree in known if process]
    log.state.memory.add(log.now.steady, sample.usage, sample.private, trees)
    _forecast(log, sample.time, sample.usage)
    _note_fullness(log, sample.time, sample.usage)


def _forecast(log: IncidentLog, time: float, usage: Usage) -> None:
    history = log.state.memory
    if found := forecast(history, log.now.steady):
        grower = found.grower.whose if found.grower else OUTSIDE
        log.events.append(
            events.MemoryForecast(
                time=time,
                seconds=found.seconds,
                limit_kind=usage.kind,
                grower=grower.name,
                job=grower.job,
                labels=grower.labels,
            )
        )
        history.forecast_at = log.now.steady
    elif history.forecast_at is not None and log.now.steady - history.forecast_at >= HOLD_SECONDS:
        history.forecast_at = None
        log.events.append(events.MemoryForecast(time=time, seconds=None, limit_kind=usage.kind))


def _note_fullness(log: IncidentLog, time: float, usage: Usage) -> None:
    history, now, notice = log.state.memory, log.now.steady, log.state.memory.notice
    is_stopping = log.state.status.stop is not None
    if usage.share < NEARLY_FULL or is_stopping:
        if notice and (is_stopping or now - notice.last_full > CALM_SECONDS):
            history.notice = None
            log.events.append(events.MemoryFilled(time=time, nearly_full=False, usage=usage))
        return
    account = culprit.account(history, usage, now)
    if notice is not None:
        notice.last_full = now
        patience = RENEW_SECONDS if account.culprit == notice.biggest else CALM_SECONDS
        if usage.share < notice.share + FULLER and now - notice.time < patience:
            return
    history.notice = Notice(now, usage.share, account.culprit, now)
    summary = f"The node used {culprit.fullness(usage)}. {account.summary}".strip()
    log.events.append(
        events.MemoryFilled(time=time, nearly_full=True, usage=usage, summary=summary, table=account.table)
    )
