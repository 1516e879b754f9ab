import itertools

import pytest

from rayvitals.causes import Cause, Component, Role
from rayvitals.diagnosis.cluster.notes import NoteKind
from rayvitals.incident import Child, Evidence, Incident, Origin
from tests.explain.journal_builder import Journal, report_of

ERROR = Cause.APPLICATION_ERROR


def raised(journal, id, text, at=0, cause=ERROR, **fields):
    return journal.incident(id, cause, at, summary=f"A task raised {text}", may_be_handled=True, **fields)


def ended_by(text, cause=ERROR, at=10, **fields):
    """The journal of the node whose driver ended with that uncaught error."""
    head = Journal(1).job("train", "running").driver("driver", cause, at, summary=text, **fields)
    return head.job("train", "failed", at, incident_id="driver", cause=cause, exit_code=1)


def standing(report):
    return {each.id: "recovered" if each.recovered else each.caused_by or "root" for each in report.incidents}


@pytest.mark.parametrize("skew", [-3600, 0, 1])
def test_the_drivers_error_and_the_workers_are_one_failure_in_any_order(skew):
    head = ended_by("RayTaskError(KeyError): KeyError: 'lr'", origin=Origin(node="192.0.2.2", pid=7))
    worker = raised(Journal(2, skew=skew), "fatal", "KeyError: 'lr'", 1, pid=7)
    raised(worker, "caught", "ValueError: bad row", 2, pid=7)
    same_pid = raised(Journal(3), "elsewhere", "KeyError: 'lr'", 3, pid=7, name="other")
    for journals in itertools.permutations((head, worker, same_pid)):
        report = report_of(*journals, head)
        [job] = report.jobs
        assert (job.id, job.job_id, job.status, job.root.id) == ("train", "01000000", "failed", "fatal")
        expected = {"fatal": "root", "driver": "fatal", "caught": "recovered", "elsewhere": "recovered"}
        assert standing(report) == expected


def test_without_the_workers_journal_the_drivers_own_incident_is_the_root():
    head = ended_by("ActorDiedError", Cause.UNKNOWN, origin=Origin(node="192.0.2.2", pid=7))
    report = report_of(head.incident("earlier", Cause.NATIVE_CRASH, pid=9))
    assert standing(report) == {"driver": "root", "earlier": "recovered"}


@pytest.mark.parametrize(
    ("text", "cause", "origin", "root"),
    [
        ("WorkerCrashedError: The worker died", Cause.UNKNOWN, Origin(), "crash"),
        ("OwnerDiedError: Failed to retrieve object", Cause.OBJECT_LOST, None, "crash"),
        ("ActorDiedError", Cause.UNKNOWN, Origin(pid=9), "crash"),
        ("TrainingFailedError: rank 0: KeyError: 'lr'", ERROR, Origin(), "task"),
        ("TuneError: Trials did not complete", ERROR, None, "crash"),
        ("RayTaskError(KeyError): KeyError: 'lr'", ERROR, None, "task"),
        ("KeyError: 'lr'", ERROR, None, "driver"),
        ("ZeroDivisionError: division by zero", ERROR, None, "driver"),
        ("GetTimeoutError: Get timed out", ERROR, None, "driver"),
        ("It exited with code 3", Cause.EXITED, None, "driver"),
        ("It was sent SIGTERM", Cause.TERMINATED, None, "driver"),
    ],
)
def test_a_driver_is_linked_only_to_what_its_error_passes_on(text, cause, origin, root):
    worker = raised(Journal(2), "task", "KeyError: 'lr'", 1, pid=7)
    worker.incident("crash", Cause.NATIVE_CRASH, 2, pid=9, signal="SIGSEGV")
    report = report_of(ended_by(text, cause, origin=origin), worker)
    assert [id for id, what in standing(report).items() if what == "root"] == [root]
    assert report.jobs[0].root.id == report.incidents[0].id == root


@pytest.mark.parametrize(("text", "cause"), [("GetTimeoutError", ERROR), ("Ctrl-C", Cause.INTERRUPTED)])
@pytest.mark.parametrize(("recovered", "root"), [(False, "wait"), (True, "driver")])
def test_a_wait_that_never_ended_is_why_the_driver_gave_up(text, cause, recovered, root):
    worker = Journal(2).incident("wait", Cause.COLLECTIVE_STALLED, group="g", recovered=recovered)
    assert report_of(ended_by(text, cause), worker).jobs[0].root.id == root


def test_the_root_is_traced_through_the_rank_that_the_driver_heard_from():
    head = ended_by("peer lost", Cause.COLLECTIVE_PEER_LOST, origin=Origin(node="192.0.2.1", pid=7))
    head.incident("lost", Cause.COLLECTIVE_PEER_LOST, group="g", rank=0, pid=7)
    report = report_of(head, Journal(2).incident("oom", Cause.KERNEL_OOM_KILL, group="g", rank=1, pid=8))
    assert standing(report) == {"oom": "root", "lost": "oom", "driver": "lost"}


def test_a_failed_job_whose_incident_is_missing_still_has_a_root():
    report = report_of(Journal(1).job("train", "failed", 5, incident_id="gone", cause=Cause.DISK_FULL))
    assert (report.cause, report.jobs[0].root.id) == ("disk_full", "gone")
    assert report_of(Journal(1).job("typo", "failed", job_id=None)).cause == "unknown"


def test_a_job_is_not_called_running_once_its_drivers_node_is_lost():
    lost = Journal(2).job("train", "running")
    head = Journal(1).incident("lost", Cause.NODE_LOST, node_id=lost.node.node_id, job_id=None)
    [job] = report_of(head, lost).jobs
    assert (job.status, job.cause) == ("unknown", "node_lost")


def test_a_job_that_succeeded_outlived_everything_before_its_end():
    journal = raised(Journal(1), "caught", "OOM", cause=Cause.DEVICE_OOM).job("train", "succeeded", 10)
    assert (report_of(journal).cause, standing(report_of(journal))) == ("none", {"caught": "recovered"})
    journal.incident("retried", Cause.NATIVE_CRASH, 5).incident("replica", Cause.KILLED, 60)
    report = report_of(journal)
    assert standing(report) == {"replica": "root", "caught": "recovered", "retried": "recovered"}
    assert (report.jobs[0].cause, report.jobs[0].root) == ("none", None)


def test_trials_that_fail_on_one_node_name_it_although_the_job_succeeds():
    nodes = Journal(1).device_inits(ok=7, failed=0), Journal(2).device_inits(ok=3, failed=5)
    report = report_of(nodes[0].job("tune", "succeeded", 10), nodes[1])
    assert (report.cause, report.jobs[0].cause) == ("device_init_failed", "none")
    assert [(note.kind, note.hosts) for note in report.notes] == [(NoteKind.BAD_NODE, ("node-2",))]


def test_a_log_whose_incidents_are_all_recovered_has_no_cause():
    told = {"summary": "", "advice": ""}
    log = [Incident(id="a", cause=Cause.NATIVE_CRASH, recovered=True, **told)]
    assert report_of(consoles=[log]).cause == "none"
    log.append(Incident(id="b", cause=Cause.COLLECTIVE_PEER_LOST, role=Role.CASCADE, **told))
    assert report_of(consoles=[log]).cause == "collective_peer_lost"


def test_the_newest_failed_job_leads_whatever_its_cause():
    journal = Journal(1).job("fine", "succeeded", 30, job_id="03000000")
    for name, job_id, at, cause in (("old", "01000000", 1, Cause.DISK_FULL), ("new", "02000000", 20, ERROR)):
        journal.driver(name, cause, at, job_id=job_id).job(
            name, "failed", at, job_id=job_id, incident_id=name
        )
    report = report_of(journal)
    assert ([job.id for job in report.jobs], report.cause) == (["fine", "new", "old"], ERROR)


def test_a_submission_is_one_job_under_all_its_ids():
    journal = Journal(1).job("two", "running", job_id=None).job("two", "running", 1)
    journal.job("two", "running", 2, job_id="02000000").job("two", "stopped", 3, job_id=None)
    [job] = report_of(raised(journal, "a", "KeyError", job_id="02000000")).jobs
    assert (job.status, job.job_ids, len(job.incidents)) == ("stopped", ("02000000", "01000000"), 1)


def test_a_crash_loop_is_one_row_with_its_true_count():
    nodes = [
        ended_by("ActorDiedError", Cause.UNKNOWN, 99, origin=Origin(node="192.0.2.2", pid=4)),
        Journal(2),
    ]
    for node, pid in itertools.product(nodes, range(1, 6)):
        fields = {"pid": pid, "name": "Engine", "signal": "SIGSEGV", "summary": f"Worker {pid} crashed."}
        count = 28 if (node, pid) == (nodes[1], 5) else 1
        node.incident(f"{node.node.ip}-{pid}", Cause.NATIVE_CRASH, pid, count=count, **fields)
    nodes[1].incident(
        "other", Cause.NATIVE_CRASH, name="Loader", signal="SIGSEGV", evidence=(Evidence("", ""),)
    )
    report = report_of(*nodes)
    assert [each.count for each in report.incidents if each.component is Component.WORKER] == [37, 1]
    assert report.jobs[0].root.count == 37


def test_a_hosts_faults_are_not_folded_into_another_hosts():
    nodes = [Journal(n).incident(f"full{n}", Cause.DISK_FULL, workload="save") for n in (1, 2)]
    assert sorted(each.host for each in report_of(*nodes).incidents) == ["node-1", "node-2"]


def test_an_incident_takes_its_owner_from_the_jobs_record_on_another_node():
    head = Journal(1).job("train", "running", labels={"team": "ads"})
    [incident] = report_of(head, Journal(2).incident("crash", Cause.NATIVE_CRASH)).incidents
    assert (incident.submission_id, incident.labels) == ("train", {"team": "ads"})


@pytest.mark.parametrize(("at", "root"), [(5, "later"), (130, "driver")])
@pytest.mark.parametrize("node", [1, 2])
@pytest.mark.parametrize(
    ("cause", "fields"),
    [(Cause.NODE_LOST, {"component": Component.RAYLET, "job_id": None}), (Cause.NATIVE_CRASH, {"pid": 9})],
)
def test_what_happened_after_a_job_had_failed_is_not_its_root(at, root, node, cause, fields):
    head = ended_by("OwnerDiedError", Cause.OBJECT_LOST, origin=Origin(node=f"192.0.2.{node}"))
    assert report_of(head, Journal(node).incident("later", cause, at, **fields)).jobs[0].root.id == root


def test_a_failure_without_details_is_not_put_down_to_the_later_loss_of_its_node():
    head = Journal(1).job("train", "failed", 10)
    head.incident("later", Cause.NODE_LOST, 130, component=Component.RAYLET, job_id=None)
    assert report_of(head).jobs[0].cause == "unknown"


def lost_child(**fields):
    about = {"pid": 7, "signal": "SIGKILL", "child": Child(8, "EngineCore")}
    return Journal(2).incident("child", Cause.KILLED, 1, **about, **fields)


def test_a_childs_death_is_the_root_of_the_job_that_its_workers_error_ended():
    said = "EngineDeadError: no reply"
    worker = lost_child().incident(
        "error", ERROR, 2, pid=7, summary=said, caused_by="child", role=Role.CASCADE
    )
    head = ended_by(f"RayTaskError(EngineDeadError): {said}", origin=Origin(node="192.0.2.2", pid=7))
    assert report_of(head, worker).jobs[0].root.id == "child"


@pytest.mark.parametrize(
    "head",
    [
        Journal(1).job("train", "running"),
        ended_by("GetTimeoutError"),
        ended_by("Ctrl-C", Cause.INTERRUPTED),
    ],
)
def test_a_childs_death_is_the_root_of_the_job_that_hangs_after_it(head):
    assert report_of(head, lost_child(blocks_worker=True)).jobs[0].root.id == "child"


@pytest.mark.parametrize(("at", "mentioned"), [(9, True), (1, False)])
def test_a_bare_exit_mentions_a_death_that_came_just_before(at, mentioned):
    worker = Journal(2).incident("kill", Cause.RAY_OOM_KILL, at, signal="SIGKILL")
    root = report_of(ended_by("It exited with code 1.", Cause.EXITED), worker).root
    assert (root.id, "ray_oom_kill" in root.summary) == ("driver", mentioned)


@pytest.mark.parametrize("origin", [None, Origin(), Origin(node="192.0.2.2"), Origin(pid=8)])
def test_a_driver_that_hears_of_any_victim_has_the_shortages_root(origin):
    worker = Journal(2).incident("first", Cause.RAY_OOM_KILL, 9, pid=7)
    worker.incident("second", Cause.RAY_OOM_KILL, 9.1, pid=8, caused_by="first", role=Role.CASCADE)
    report = report_of(ended_by("OutOfMemoryError", Cause.RAY_OOM_KILL, origin=origin), worker)
    assert [id for id, what in standing(report).items() if what == "root"] == ["first"]
