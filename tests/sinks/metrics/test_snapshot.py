import os
from contextlib import suppress

import pytest
from prometheus_client import generate_latest

from rayvitals.plugin.bridge import HEARTBEAT, Bridge
from rayvitals.sinks.metrics.sink import Metrics
from rayvitals.sinks.metrics.snapshot import SnapshotPipe
from tests.harness.waiting import wait_for
from tests.sinks.sample_events import NODE, Clock, Heard, one_of_each


@pytest.fixture
def pipe():
    read, write = os.pipe()
    with open(read, "rb") as reader, open(write, "wb") as writer:
        yield reader, writer


def test_the_bridge_serves_what_the_port_would_and_idle_turns_are_heartbeats(pipe):
    reader, writer = pipe
    metrics, bridge, clock = Metrics(NODE), Bridge(), Clock()
    sink = SnapshotPipe(metrics, writer, clock)
    metrics.handle(one_of_each())
    sink.handle(one_of_each())
    bridge.receive(reader.readline())
    assert generate_latest(bridge) == generate_latest(metrics)
    clock.now += 5
    sink.handle([])
    assert reader.readline() == HEARTBEAT
    sink.close(5)


def test_nothing_is_published_before_the_first_turn(pipe):
    reader, writer = pipe
    sink = SnapshotPipe(Metrics(NODE), writer)
    sink.flush()
    sink.close(5)
    writer.close()
    assert reader.read() == b""


def test_a_closed_pipe_is_reported_once(pipe):
    reader, writer = pipe
    reader.close()
    sink = SnapshotPipe(Metrics(NODE), writer)
    sink.handle([])
    assert len(wait_for(Heard(sink).broken, "the report")) == 1


def test_a_full_pipe_blocks_nothing_and_gets_the_latest_when_it_drains(pipe):
    reader, writer = pipe
    os.set_blocking(writer.fileno(), False)
    with suppress(BlockingIOError):
        while True:
            os.write(writer.fileno(), b"\n" * 4096)
    os.set_blocking(writer.fileno(), True)
    metrics = Metrics(NODE)
    sink = SnapshotPipe(metrics, writer)
    sink.handle([])
    metrics.handle(one_of_each())
    sink.handle(one_of_each())
    sink.close(0)
    assert any(b"SIGTERM" in line for line in reader)
