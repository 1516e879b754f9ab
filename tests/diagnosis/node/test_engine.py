"""Properties that hold for any mix of endings."""

from dataclasses import replace

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from rayvitals import events, facts
from rayvitals.diagnosis.node.engine import Diagnosis
from rayvitals.diagnosis.node.state import Moment, State
from tests.diagnosis.node.endings import FAILED, ROUTINE
from tests.diagnosis.node.story import MODES, NODE, PID, STALL_SECONDS, Story, T, as_seen_in, began, killed

ENDINGS = ROUTINE | FAILED
#: The others say something of the whole node, and so of their neighbours.
PRIVATE = sorted(
    name for name, (_, told) in ENDINGS.items() if all(isinstance(f, facts.ProcessFact) for f in told)
)
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def verdicts(story):
    incidents = [
        (i.pid, i.cause, i.role, i.certainty, i.count, i.signal, i.exit_code, i.sender)
        for i in story.incidents
    ]
    return story.outcomes, incidents, sorted(story.signals)


def crowd(names, gap):
    told = [
        replace(fact, pid=PID + index, time=fact.time + index * gap)
        for index, name in enumerate(names)
        for fact in [began(0, T - 1, address=f"a:{index}"), *ENDINGS[name][1]]
    ]
    return range(PID, PID + len(names)), sorted(told, key=lambda fact: fact.time)


crowds = st.builds(
    crowd, st.lists(st.sampled_from(PRIVATE), min_size=1, max_size=4), st.sampled_from([0, 0.1, 5])
)


@settings(seeded, max_examples=600)
@given(st.sampled_from(sorted(ENDINGS)), st.sampled_from(MODES), st.data())
def test_the_verdict_does_not_depend_on_the_order_in_which_evidence_arrives(name, mode, data):
    told = list(as_seen_in(mode, ENDINGS[name][1]))
    story = Story(PID, mode=mode)
    for turn, fact in enumerate(data.draw(st.permutations(told))):
        story.until(T + 0.1 + turn * 0.02).step([fact], T + 0.1 + turn * 0.02)
    assert verdicts(story.until(T + 5)) == verdicts(Story(PID, mode=mode).tell(*told))


@settings(seeded, max_examples=60)
@given(crowds, st.sampled_from(MODES))
def test_an_agent_that_reads_it_all_afterwards_comes_to_the_same_incidents(crowd, mode):
    pids, told = crowd
    live, late = Story(*pids, mode=mode).tell(*told), Story(*pids, mode=mode)
    late.step(list(as_seen_in(mode, told)), T + 3600)
    late.until(T + 3700)
    assert sorted(late.outcomes) == sorted(live.outcomes)
    assert {(i.id, i.cause, i.count) for i in late.incidents} == {
        (i.id, i.cause, i.count) for i in live.incidents
    }


@settings(seeded, max_examples=60)
@given(crowds, st.data())
def test_an_agent_restarted_from_a_copy_of_its_state_gives_the_very_same_events(crowd, data):
    pids, told = crowd
    cut = data.draw(st.integers(0, len(told)))
    steady, restarted = (Story(*pids).tell(*told[:cut], wait=0) for _ in range(2))
    copy = msgspec.json.decode(msgspec.json.encode(restarted.diagnosis.state), type=State)
    assert copy == steady.diagnosis.state
    restarted.diagnosis = Diagnosis(NODE, STALL_SECONDS, copy)
    assert restarted.tell(*told[cut:]).events == steady.tell(*told[cut:]).events


@seeded
@given(crowds, st.data())
def test_whatever_evidence_is_lost_each_worker_exits_once_and_every_incident_has_evidence(crowd, data):
    pids, told = crowd
    kept = [fact for fact in told if isinstance(fact, facts.ProcessEnded) or data.draw(st.booleans())]
    story = Story(*pids).tell(*kept)
    assert sorted(event.process.pid for event in story.of(events.WorkerExited)) == list(pids)
    assert all(incident.evidence and incident.advice for incident in story.incidents)


def test_a_step_of_the_wall_clock_neither_hastens_a_stall_nor_delays_a_verdict():
    diagnosis = Story(PID, PID + 1).tell(began(0)).diagnosis
    assert diagnosis.step([], Moment(T + 7200, T + 1)) == []
    diagnosis.step(killed(PID + 1, T - 7200), Moment(T - 7200, T + 2))
    concluded = diagnosis.step([], Moment(T - 7199, T + 3))
    assert [event.cause for event in concluded if isinstance(event, events.WorkerExited)] == ["killed"]
