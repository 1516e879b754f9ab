"""Hangs in training on two hosts, with real torch and gloo, through `explain --cluster` and Prometheus.

All scenes of a cast run at once, since a rank that hangs costs nothing.
"""

import signal
import time
from dataclasses import dataclass
from datetime import datetime

import psutil
import pytest

from rayvitals.events import PauseKept, RankChanged
from tests.harness import hang_scenes
from tests.harness.boards import RULES, answer, panel_targets
from tests.harness.cluster import ROOT, Cluster, exhaustive
from tests.harness.otlp import OtlpReceiver
from tests.harness.prometheus import Prometheus
from tests.harness.two_nodes import HEAD_IP, OTHER_IP, SecondHost
from tests.harness.waiting import wait_for

# Every rank imports torch, which takes minutes on a busy machine.
pytestmark = pytest.mark.timeout(900)

THRESHOLD, TORCH_TIMEOUT, PROMISED_SECONDS = 12, 10, 10
BLOCKED = "rayvitals_collective_blocked_since_timestamp_seconds"


@dataclass(frozen=True)
class Play:
    scene: str
    #: Each rank's node. Train places its own.
    places: str = "ab"
    in_train: bool = False
    times_out: bool = False

    def __str__(self):
        return "-".join(filter(None, (self.scene, "train" * self.in_train, "timeout" * self.times_out)))


#: What the root incident's summary says of the last rank.
HANGS = {
    "sleeps": "in wait_for_a_file",
    "deadlocks": "in take_the_lock_twice",
    "holds_the_gil": "call_into_c",
    "is_stopped": "its process is stopped at",
    "leaves_the_loop": "has left its loop",
    "skips_a_collective": "is the odd one out",
    "is_late_for_the_first_collective": "does not come to barrier",
    "sleeps_before_the_backward_pass": "does not come to the backward pass",
    "sleeps_at_the_end_of_a_chain": "in subgroup",
}
HEALTHY = ("writes_a_checkpoint", "validates", "rests_between_phases")
PLACES = {"skips_a_collective": "aab", "sleeps_at_the_end_of_a_chain": "bab"}


def plays(*scenes, **options):
    return [Play(scene, PLACES.get(scene, "ab"), **options) for scene in scenes]


CASTS = {
    "usual": [
        *plays("holds_the_gil", "sleeps_at_the_end_of_a_chain", "loses_the_link", "writes_a_checkpoint"),
        *plays("sleeps", times_out=True),
        *plays("sleeps_before_the_backward_pass", in_train=True),
    ],
    "actors": [
        *plays("deadlocks", "is_stopped", "leaves_the_loop", "skips_a_collective", "validates"),
        *plays("is_late_for_the_first_collective", "rests_between_phases"),
        Play("sleeps", "abb"),
        *plays("writes_a_checkpoint", times_out=True),
    ],
    "train": plays(
        "sleeps", "deadlocks", "holds_the_gil", "is_stopped", "writes_a_checkpoint", in_train=True
    ),
    "more_train": [
        *plays("leaves_the_loop", "skips_a_collective", "is_late_for_the_first_collective", in_train=True),
        *plays("sleeps", in_train=True, times_out=True),
    ],
}
ACTORS = """
import os, time
from tests.harness.hang_scenes import Scene

@ray.remote(num_cpus=0)
class Rank:
    def load(self, folder, rank, size, link):
        os.environ["GLOO_SOCKET_IFNAME"] = link
        self.scene = Scene(folder, rank, size)
    def play(self, name, url, seconds):
        self.scene.join(url, seconds).play(name, {start!r})

loading, ranks = [], []
for port, (folder, name, places, seconds) in enumerate({plays!r}, 29600):
    url = "tcp://%s:%d" % ({addresses!r}[places[0]], port)
    for rank, place in enumerate(places):
        ranks.append((Rank.options(resources={{place: 1}}).remote(), name, url, seconds))
        link = "eth1" if name == "loses_the_link" else "eth0"
        loading.append(ranks[-1][0].load.remote(folder, rank, len(places), link))
ray.get(loading)
playing = [actor.play.remote(*told) for actor, *told in ranks]
time.sleep(900)
"""
TRAIN = """
from ray import train
from ray.train.torch import TorchTrainer

def loop():
    import datetime, torch.distributed as dist
    from tests.harness.hang_scenes import Scene
    dist.distributed_c10d._set_pg_timeout(datetime.timedelta(seconds={seconds}))
    Scene({folder!r}, dist.get_rank(), {size}).play({name!r}, {start!r})

spread = "STRICT_SPREAD" if {size} == 2 else "SPREAD"
scaling = train.ScalingConfig(num_workers={size}, placement_strategy=spread)
TorchTrainer(loop, scaling_config=scaling).fit()
"""


class Stage:
    """Plays a cast, and keeps what was seen during the hangs and after them."""

    def __init__(self, cluster, host, prometheus, cast):
        self.cluster, self.prometheus, self.cast = cluster, prometheus, cast
        self._start(host)
        hung = [play for play in cast if play.scene not in HEALTHY and not play.times_out]
        wait_for(lambda: all(map(self._alerts_of, hung)), "every hang's alert", 90)
        # A false alarm would have come by the time that was promised for a true one.
        wait_for(
            lambda: time.time() > max(self.began.values()) + THRESHOLD + PROMISED_SECONDS, "that time", 60
        )
        self.alerts = {play: self._alerts_of(play) for play in cast}
        self.during = self._explain()
        self.panels = {
            panel["title"]: answer(prometheus, panel, target, time.time(), seconds=60)
            for _, panel, target in panel_targets()
            if BLOCKED in target["expr"]
        }
        self.mended = [play for play in hung if "sleeps" in play.scene or play.scene == "is_stopped"]
        for play in cast:
            (self.folder(play) / "go-on").touch()
            if play.scene == "is_stopped":
                psutil.Process(self.ranks[play][-1][0]).send_signal(signal.SIGCONT)
        wait_for(lambda: not any(map(self._alerts_of, self.mended)), "the alerts to end")
        wait_for(lambda: not any(map(self._is_paused_still, self.mended)), "the journals")
        self.after = self._explain()

    def folder(self, play):
        return self.cluster.folder / str(play)

    def _start(self, host):
        cluster, start = self.cluster, str(self.cluster.folder / "start")
        seconds = {play: TORCH_TIMEOUT if play.times_out else 900 for play in self.cast}
        for play in self.cast:
            self.folder(play).mkdir()
            if play.in_train:
                told = {"folder": str(self.folder(play)), "name": play.scene, "size": len(play.places)}
                cluster.popen(cluster.script(TRAIN.format(**told, seconds=seconds[play], start=start)))
        told = [(str(self.folder(p)), p.scene, p.places, seconds[p]) for p in self.cast if not p.in_train]
        if told:
            cluster.popen(
                cluster.script(
                    ACTORS.format(plays=told, start=start, addresses={"a": HEAD_IP, "b": OTHER_IP})
                )
            )
        self.ranks = {
            play: wait_for(
                lambda play=play: hang_scenes.ranks(self.folder(play), len(play.places)), play, 600
            )
            for play in self.cast
        }
        (cluster.folder / "start").touch()
        for play in (play for play in self.cast if play.scene == "loses_the_link"):
            wait_for(lambda play=play: len([*self.folder(play).glob("ready-*")]) == 2, "the first step")
            host.ip("link set eth1 down")
            (self.folder(play) / "go-on").touch()
        self.began = {
            play: wait_for(lambda p=play: hang_scenes.began(self.folder(p)), play, 60) for play in self.cast
        }
        worlds = {r.process.pid: r.group for r in cluster.records(RankChanged) if r.phase and not r.subgroup}
        self.group = {play: worlds[self.ranks[play][0][0]] for play in self.cast}

    def _alerts_of(self, play):
        alerts = (
            each for each in self.prometheus.alerts() if each["labels"]["alertname"] == "RayCollectiveHung"
        )
        return [alert for alert in alerts if alert["labels"]["group"] == self.group[play]]

    def _is_paused_still(self, play):
        pauses = {(r.process.pid, r.pause.since): r.pause for r in self.pauses(play)}
        return any(pause.ending is None and pause.since < self.began[play] + 5 for pause in pauses.values())

    def pauses(self, play):
        return [
            record
            for record in self.cluster.records(PauseKept)
            if record.process.pid in dict(self.ranks[play])
        ]

    def _explain(self):
        found = self.cluster.explain("--cluster", "--address", self.cluster.address)["incidents"]
        return {play: [each for each in found if each["group"] == self.group[play]] for play in self.cast}


@pytest.fixture(scope="module", params=["usual", *map(exhaustive, [*CASTS][1:])])
def stage(request):
    with Cluster(env={"RAYVITALS_HANG_SECONDS": str(THRESHOLD), "PYTHONPATH": str(ROOT)}) as cluster:
        host = SecondHost(cluster)
        host.link("eth1", "198.51.100.1", "198.51.100.2")
        with OtlpReceiver(cluster.folder, HEAD_IP) as otlp:
            cluster.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = otlp.http_endpoint
            host.start_nodes(cpus=8)
            files = [str(cluster.temp_dir / "prom_metrics_service_discovery.json")]
            scrape = {"job_name": "ray", "file_sd_configs": [{"files": files, "refresh_interval": "1s"}]}
            with Prometheus(cluster.folder, [scrape], [RULES]) as prometheus:
                played = Stage(cluster, host, prometheus, CASTS[request.param])
                played.otlp = otlp
                yield played


def hangs(stage):
    return [play for play in stage.cast if play.scene in HANGS and not play.times_out]


def test_the_one_root_is_the_late_rank_with_its_node_and_stack(stage):
    for play in hangs(stage):
        root, *cascades = stage.during[play]
        last, (pid, host) = len(play.places) - 1, stage.ranks[play][-1]
        assert (root["cause"], root["role"], root["recovered"]) == ("collective_hang", "root", False), play
        assert (root["rank"], root["pid"], root["host"]) == (last, pid, host), play
        assert HANGS[play.scene] in root["summary"], play
        if play.scene != "leaves_the_loop":
            assert any(play.scene in line["text"] for line in root["evidence"]), play
        assert sorted((each["rank"], each["caused_by"]) for each in cascades) == [
            (rank, root["id"]) for rank in range(last)
        ], play


def test_the_alert_names_the_same_rank_and_host(stage):
    for play in hangs(stage):
        late = (str(len(play.places) - 1), stage.ranks[play][-1][1])
        named = [(alert["labels"].get("rank"), alert["labels"].get("host")) for alert in stage.alerts[play]]
        assert named == [(None, None) if play.scene == "skips_a_collective" else late], play


def test_the_metric_the_journals_and_the_alert_come_when_promised(stage):
    for play in hangs(stage):
        began, group = stage.began[play], stage.group[play]
        subgroups = "|".join({each.group for record in stage.pauses(play) for each in record.pause.groups})
        (first_seen,) = stage.prometheus.query(
            f'min(min_over_time(timestamp({BLOCKED}{{group=~"{subgroups}"}})[5m:1s]))'
        )
        overdue = [
            r for r in stage.pauses(play) if r.pause.overdue and not r.pause.ending and r.time > began + 5
        ]
        journalled = max(min(r.time for r in overdue if r.process.pid == pid) for pid, _ in stage.ranks[play])
        alerted = datetime.fromisoformat(stage.alerts[play][0]["activeAt"][:19] + "+00:00").timestamp()
        delays = [
            float(first_seen["value"][1]) - began,
            journalled - began - THRESHOLD,
            alerted - began - THRESHOLD,
        ]
        print(play, group, "metric, journals and alert:", *(f"{delay:.1f} s" for delay in delays))
        assert max(delays) < PROMISED_SECONDS, play


def test_the_board_shows_who_is_blocked_and_who_is_not(stage):
    def hosts(title, play):
        rows = (row["metric"] for row in stage.panels[title])
        return {row["rank"]: row["host"] for row in rows if row["group"] == stage.group[play]}

    assert stage.panels["Ranks in a long collective"]
    assert float(stage.panels["Groups waiting"][0]["value"][1]) > 0
    for play in stage.cast:
        if len(play.places) == 2 and not play.times_out and play.scene in (*HANGS, "writes_a_checkpoint"):
            (_, waiter), (_, late) = stage.ranks[play]
            assert hosts("Blocked ranks", play) == {"0": waiter}, play
            assert hosts("Ranks that others wait for", play) == {"1": late}, play


def test_work_and_rest_raise_nothing_then_or_afterwards(stage):
    for play in stage.cast:
        if play.scene in HEALTHY and not play.times_out:
            assert (stage.alerts[play], stage.during[play], stage.after[play]) == ([], [], []), play
            assert any(record.pause.overdue for record in stage.pauses(play))


def test_a_job_that_moves_again_is_recovered(stage):
    for play in stage.mended:
        expected = {each["id"]: True for each in stage.during[play]}
        assert {each["id"]: each["recovered"] for each in stage.after[play]} == expected, play


def test_a_lost_link_blames_no_rank(stage):
    for play in (play for play in stage.cast if play.scene == "loses_the_link"):
        root = stage.during[play][0]
        assert (root["cause"], root["rank"], root["certainty"]) == ("collective_hang", None, "inferred")
        assert "suspect the link between node-a and node-b" in root["summary"]
        assert ["rank" in alert["labels"] for alert in stage.alerts[play]] == [False]


def test_after_torchs_timeout_the_late_rank_is_still_the_root(stage):
    for play in (play for play in stage.cast if play.times_out):
        for root, *cascades in (stage.during[play], stage.after[play]):
            assert (root["cause"], root["rank"], root["recovered"]) == ("collective_hang", 1, False), play
            assert ("collective_timeout", 0) in [(each["cause"], each["rank"]) for each in cascades], play
            assert {each["caused_by"] for each in cascades} == {root["id"]}, play


def test_a_long_wait_is_a_span_with_an_event_in_the_groups_trace(stage):
    for play in hangs(stage):

        def spans(play=play):
            found = (span for span in stage.otlp.spans() if span["name"] == "collective.blocked")
            return [span for span in found if span["attributes"]["process.pid"] == stage.ranks[play][0][0]]

        span = wait_for(spans, "the span")[0]
        assert [event["name"] for event in span["events"]] == ["blocked"], play
