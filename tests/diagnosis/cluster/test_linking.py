import pytest

from rayvitals.causes import Cause, Component, Phase, Role
from rayvitals.diagnosis.cluster.linking import news_in
from rayvitals.diagnosis.cluster.notes import NoteKind
from rayvitals.events import RankState
from rayvitals.incident import Evidence, Incident, Sender
from tests.explain.journal_builder import Journal, report_of

JOINED, WAITING, OK, FAILED = RankState.JOINED, RankState.WAITING, RankState.OK, RankState.FAILED


def stalled(journal, rank, at=60, cause=Cause.COLLECTIVE_STALLED, phase=Phase.RENDEZVOUS, **fields):
    return journal.incident(
        f"wait{rank}", cause, at, group="g", rank=rank, pid=100 + rank, phase=phase, **fields
    )


def causes_of(report):
    return {incident.id: incident.caused_by for incident in report.incidents}


@pytest.mark.parametrize("skew", [-86400, 0, 86400])
@pytest.mark.parametrize(
    "cause", [Cause.COLLECTIVE_CRASH, Cause.KILLED, Cause.APPLICATION_ERROR, Cause.UNKNOWN]
)
def test_the_rank_that_failed_is_the_root_whatever_the_clocks_say(skew, cause):
    first = stalled(Journal(1), 0).incident("lost", Cause.COLLECTIVE_PEER_LOST, group="g", rank=1)
    second = Journal(2, skew=skew).incident("root", cause, group="g", rank=3)
    report = report_of(first, second)
    assert report.cause == cause
    assert causes_of(report) == {"root": None, "wait0": "root", "lost": "root"}
    assert [incident.role for incident in report.incidents] == [Role.ROOT, Role.CASCADE, Role.CASCADE]


@pytest.mark.parametrize(
    ("recovered", "cause"), [(False, Cause.COLLECTIVE_STALLED), (True, Cause.INTERRUPTED)]
)
def test_stopping_a_job_that_hangs_is_not_why_it_failed(recovered, cause):
    journal = stalled(Journal(1), 0, recovered=recovered)
    assert (
        report_of(journal.incident("stop", Cause.INTERRUPTED, 90, component=Component.DRIVER)).cause == cause
    )


def test_slurms_signals_follow_from_the_reason_in_the_jobs_output():
    journal = Journal(1).life(22, 0, 5).incident("earlier", Cause.TERMINATED, pid=9, sender=Sender(2, "bash"))
    journal.incident("driver", Cause.TERMINATED, pid=7, sender=Sender(3, "slurmstepd"))
    told = {"cause": Cause.TERMINATED, "time": None, "summary": "", "advice": ""}
    console = [
        Incident(id="limit", host="n1", **told),
        Incident(id="swept", pid=22, node="192.0.2.1", **told),
    ]
    assert causes_of(report_of(journal, consoles=[console])) == {
        "limit": None,
        "driver": "limit",
        "earlier": None,
    }


def test_a_death_that_names_no_group_is_linked_through_its_process():
    first = Journal(1).incident("lost", Cause.COLLECTIVE_PEER_LOST, group="g", rank=0)
    second = Journal(2).rank(1, OK, seconds=1).incident("oom", Cause.KERNEL_OOM_KILL, pid=101)
    assert causes_of(report_of(first, second)) == {"oom": None, "lost": "oom"}


def test_another_groups_crash_explains_nothing():
    first = Journal(1).incident("lost", Cause.COLLECTIVE_PEER_LOST, group="g", rank=0)
    second = Journal(2).incident("crash", Cause.COLLECTIVE_CRASH, group="other", rank=1)
    assert causes_of(report_of(first, second)) == {"crash": None, "lost": None}


def test_a_stall_on_two_nodes_is_one_root_that_names_the_missing_rank():
    first = stalled(Journal(1).rank(0, WAITING, world_size=3), 0)
    second = stalled(Journal(2, skew=-500).rank(1, WAITING, world_size=3), 1)
    third = Journal(3).rank(2, JOINED, world_size=3, stack="train.py:9 in load_data")
    report = report_of(first, second, third)
    assert causes_of(report) == {"wait0": None, "wait1": "wait0"}
    assert "rank 2 on node-3" in report.incidents[0].summary
    assert "load_data" in report.incidents[0].evidence[0].text


def test_a_rank_without_any_record_is_named_with_the_doubt():
    summary = report_of(stalled(Journal(1).rank(0, WAITING), 0)).incidents[0].summary
    assert "no record of rank 1 of 2" in summary
    assert "journal was not read" in summary


def test_after_recovery_the_shortest_wait_marks_the_late_rank():
    first = stalled(Journal(1).rank(0, WAITING).rank(0, OK, 90, seconds=90), 0, recovered=True)
    second = Journal(2, skew=-9000).rank(1, WAITING, 89).rank(1, OK, 90, seconds=1)
    assert (
        "rank 1 on node-2 (192.0.2.2), which came 89 s late" in report_of(first, second).incidents[0].summary
    )


def test_a_rank_that_wrapped_only_the_first_model_is_missing_from_the_second():
    wrap = {"phase": Phase.MODEL_WRAP}
    first = Journal(1).rank(0, WAITING, **wrap).rank(0, OK, 1, seconds=1, **wrap).rank(0, WAITING, 5, **wrap)
    second = Journal(2).rank(1, WAITING, **wrap).rank(1, OK, 1, seconds=1, **wrap)
    assert "rank 1 on node-2" in report_of(stalled(first, 0, 65, **wrap), second).incidents[0].summary


def test_no_rank_is_blamed_when_all_of_them_wait():
    report = report_of(stalled(Journal(1).rank(0, WAITING), 0), stalled(Journal(2).rank(1, WAITING), 1))
    assert report.incidents[0].summary == "It was collective_stalled."


def test_a_later_crash_does_not_explain_a_stall_that_recovered():
    first = stalled(Journal(1), 0, recovered=True)
    report = report_of(first, Journal(2).incident("crash", Cause.NATIVE_CRASH, group="g", rank=1))
    assert list(causes_of(report).items()) == [("crash", None), ("wait0", None)]


@pytest.mark.parametrize("later", [{"group": "other"}, {"group": "g", "phase": Phase.MODEL_WRAP}])
def test_two_waits_of_the_same_processes_that_both_ended_owe_nothing_to_each_other(later):
    node = Journal(1).rank(0, WAITING).rank(1, WAITING).rank(0, WAITING, 200, **later)
    stall = {"cause": Cause.COLLECTIVE_STALLED, "recovered": True, "phase": Phase.RENDEZVOUS}
    node.incident("first", at=60, rank=1, pid=101, group="g", **stall)
    node.incident("second", at=260, rank=0, pid=100, **stall | later)
    assert causes_of(report_of(node)) == {"first": None, "second": None}


def test_the_rank_that_failed_at_once_is_the_root_of_those_that_timed_out():
    failed = Cause.COLLECTIVE_RENDEZVOUS_FAILED
    first = stalled(Journal(1).rank(0, WAITING).rank(0, FAILED, 60, seconds=60), 0, cause=failed)
    second = stalled(Journal(2).rank(1, WAITING).rank(1, FAILED, 0.1, seconds=0.1), 1, cause=failed)
    assert causes_of(report_of(first, second)) == {"wait1": None, "wait0": "wait1"}


def test_a_mistake_that_every_rank_makes_is_one_root():
    journals = [
        Journal(n + 1).incident(f"r{n}", Cause.COLLECTIVE_BACKEND_MISMATCH, group="g", rank=n) for n in (0, 1)
    ]
    [root] = report_of(*journals).incidents
    assert (root.rank, root.count) == (0, 2)
    assert "rank 1 on node-2" in root.evidence[-1].text


def test_retries_that_move_between_nodes_are_one_crash_loop():
    nodes = [Journal(1), Journal(2)]
    for attempt in range(6):
        shared = {"group": f"g{attempt}", "pid": 500 + attempt, "phase": Phase.MODEL_WRAP}
        nodes[attempt % 2].incident(f"crash{attempt}", Cause.COLLECTIVE_CRASH, rank=1, **shared)
        nodes[1 - attempt % 2].incident(f"lost{attempt}", Cause.COLLECTIVE_PEER_LOST, rank=0, **shared)
    report = report_of(*nodes)
    root, cascade = report.incidents
    assert (root.count, cascade.count, cascade.caused_by) == (6, 6, root.id)
    assert [note.kind for note in report.notes] == [NoteKind.CRASH_LOOP]


def test_a_lost_node_and_its_own_last_verdict_are_one_failure():
    lost = (
        Journal(2).rank(1, OK, seconds=1).incident("own", Cause.KERNEL_OOM_KILL, component=Component.RAYLET)
    )
    head = Journal(1).incident("peer", Cause.COLLECTIVE_PEER_LOST, group="g", rank=0)
    head.incident(
        "gcs",
        Cause.NODE_LOST,
        node_id=lost.node.node_id,
        component=Component.NODE,
        evidence=(Evidence("ray_logs", "marked dead"),),
    )
    report = report_of(head, lost)
    assert causes_of(report) == {"own": None, "peer": "own"}
    assert report.incidents[0].evidence[-1].text == "marked dead"


def test_a_real_fault_beats_an_exception_and_a_lone_cascade_beats_nothing():
    journal = Journal(1).incident("lost", Cause.COLLECTIVE_PEER_LOST)
    assert report_of(journal).cause == "collective_peer_lost"
    assert report_of(journal.incident("app", Cause.APPLICATION_ERROR, count=50)).cause == "application_error"
    assert report_of(journal.incident("died", Cause.UNKNOWN)).cause == "unknown"


def test_differences_in_settings_and_versions_are_shown_and_agreement_is_not():
    first = Journal(1).rank(
        0, WAITING, settings={"NCCL_DEBUG": "INFO", "NCCL_IB_DISABLE": "1"}, versions={"nccl": "2.20"}
    )
    second = Journal(2).rank(1, WAITING, settings={"NCCL_DEBUG": "INFO"}, versions={"nccl": "2.18"})
    assert [note.text for note in report_of(first, second).notes] == [
        "Nodes differ: NCCL_IB_DISABLE=1 on node-1; NCCL_IB_DISABLE unset on node-2.",
        "Nodes differ: nccl 2.20 on node-1; nccl 2.18 on node-2.",
    ]


def test_a_drivers_console_adds_only_what_its_sessions_logs_lack():
    records = Journal(1).incident("a", Cause.NATIVE_CRASH, pid=7).life(8, 0, 1).records
    told = [(Cause.NATIVE_CRASH, None), (Cause.UNKNOWN, None), (Cause.UNKNOWN, 8), (Cause.DEVICE_OOM, 8)]
    console = [Incident(id="c", cause=cause, pid=pid, summary="", advice="") for cause, pid in told]
    assert [incident.cause for incident in news_in(console, records)] == [Cause.DEVICE_OOM]
