from rayvitals.facts import ExitType
from rayvitals.sources.ray_logs.event_logs import event_facts
from tests.sources.ray_logs.ray_lines import T, event, failure_event, worker_id


def test_a_failure_names_its_worker_and_read_live_is_dated_by_the_file():
    (fact,) = event_facts(failure_event(100, "first\nsecond").encode(), now=T + 0.25)
    assert (fact.pid, fact.worker_id, fact.detail, fact.time) == (
        100,
        worker_id(100),
        "first\nsecond",
        T + 0.25,
    )


def test_the_memory_monitors_event_names_its_victim():
    (fact,) = event_facts(event("Out of Memory", "the task (name=f, pid=100, memory used=5GB)").encode())
    assert (fact.pid, fact.exit_type) == (100, ExitType.NODE_OUT_OF_MEMORY)


def test_a_removed_node_has_its_id_and_address():
    (fact,) = event_facts(event("RAY_NODE_REMOVED", "marked dead", node_id="0b", ip="192.0.2.2").encode())
    assert (fact.node_id, fact.ip) == ("0b", "192.0.2.2")


def test_a_torn_line_or_another_kind_of_event_costs_only_itself():
    text = failure_event(100)[:50] + "\n" + event("OTHER", "pid=100,") + failure_event(101)
    assert [fact.pid for fact in event_facts(text.encode())] == [101]
