"""Reads every node's journals through the log API of Ray's dashboard."""

import functools
import glob
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import contextmanager
from typing import Any

import msgspec

from rayvitals import journal
from rayvitals.explain.archives import CHUNK
from rayvitals.explain.listed_jobs import SOURCE, ListedJob, add_listed_jobs
from rayvitals.explain.reading import Reading
from rayvitals.explain.report import UnreadNode
from rayvitals.incident import Incident
from rayvitals.node import Node
from rayvitals.settings import Settings
from rayvitals.sources.console.reader import ConsoleReader
from rayvitals.sources.rule_files import load_rulebook

CONNECT_SECONDS = 20
REQUEST_SECONDS = 10
CLUSTER_SECONDS = 120
PARALLEL_NODES = 8
#: Ray's state API refuses a higher limit.
MAX_NODES = MAX_JOBS = 10_000


class ClusterError(Exception):
    pass


class Dashboard:
    def __init__(self, address: str | None) -> None:
        """Ray's own client finds the dashboard and its token, but retries a dead address for minutes."""
        client: futures.Future[Any] = futures.Future()
        with _pointed_at(address):
            threading.Thread(target=_connect, args=(address, client), daemon=True).start()
            if not futures.wait([client], CONNECT_SECONDS).done:
                raise ClusterError(f"no answer within {CONNECT_SECONDS} s")
        self._client = client.result()
        self._deadline = time.monotonic() + CLUSTER_SECONDS

    def nodes(self) -> list[dict[str, Any]]:
        return list(self._result("nodes", limit=MAX_NODES)["result"])

    def jobs(self) -> list[ListedJob]:
        try:
            return msgspec.convert(self._result("jobs", limit=MAX_JOBS, detail=1)["result"], list[ListedJob])
        except (msgspec.ValidationError, KeyError, TypeError) as error:
            raise ClusterError("the answer is not a list of jobs") from error

    def journals(self, node_id: str) -> list[str]:
        # Two raylets on one host share a log folder, so each is asked only for its own.
        listed = self._result("logs", node_id=node_id, glob=f"{journal.FOLDER}/journal-{node_id}*.jsonl")
        return sorted(name for names in listed.values() for name in names)

    def download(self, node_id: str, name: str) -> Iterator[bytes]:
        # Without the format, older releases put a status byte before each chunk.
        with self._get("logs/file", node_id=node_id, filename=name, lines=-1, format="text") as response:
            for chunk in response.iter_content(CHUNK):
                self._check_deadline()
                yield chunk

    def _result(self, endpoint: str, **query: object) -> Any:
        with self._get(endpoint, **query) as response:
            try:
                return response.json()["data"]["result"]
            except (ValueError, KeyError, TypeError) as error:
                raise ClusterError("the answer is not that of a Ray dashboard") from error

    @contextmanager
    def _get(self, endpoint: str, **query: object) -> Iterator[Any]:
        self._check_deadline()
        params = {**query, "timeout": REQUEST_SECONDS}
        try:
            # The public get_log sets no timeout on its request, and takes no dashboard URL.
            with self._client._do_request(
                "GET", f"/api/v0/{endpoint}", params=params, timeout=REQUEST_SECONDS + 2, stream=True
            ) as response:
                if response.status_code != 200:
                    raise ClusterError(f"HTTP {response.status_code}: {response.text}")
                yield response
        except Exception as error:  # Each release of Ray raises types of its own.
            raise ClusterError(_reason(error)) from error

    def _check_deadline(self) -> None:
        if time.monotonic() > self._deadline:
            raise ClusterError(f"the {CLUSTER_SECONDS} s allowed for the cluster ran out")


def read_cluster(reading: Reading, dashboard: Dashboard, settings: Settings) -> list[UnreadNode]:
    """Returns the nodes that neither Ray nor the state folder could answer for."""

    def read_node(node: dict[str, Any]) -> UnreadNode | None:
        try:
            if node["state"] != "ALIVE":
                raise ClusterError("the node is dead; set RAYVITALS_STATE_DIR to keep journals off the node")
            names = dashboard.journals(node["node_id"])
            if not names:
                raise ClusterError("it has no journal; start Ray there with RAYVITALS=1")
            for name in names:
                # Ray may answer 200 and put its error in the body.
                if not reading.read_journal(name, dashboard.download(node["node_id"], name)):
                    raise ClusterError(f"Ray did not return a readable {name}")
        except ClusterError as error:
            return UnreadNode(node["node_ip"], node["node_id"], str(error))
        return None

    nodes, state_dir = dashboard.nodes(), settings.state_dir
    # First, so that a job which Ray lists as ended has had time to reach a journal.
    jobs = _list_jobs(reading, dashboard)
    with futures.ThreadPoolExecutor(PARALLEL_NODES) as pool:
        unread = [node for node in pool.map(read_node, nodes) if node]
    unread = [node for node in unread if not (state_dir and _read_kept(reading, state_dir, node.node_id))]
    by_id = {each["node_id"]: Node("", each["node_id"], each["node_ip"], "") for each in nodes}
    by_id |= {node.node_id: node for node in reading.history.nodes.values() if node.node_id in by_id}
    add_listed_jobs(reading.history, jobs, by_id, settings.job_labels, _log_reader(settings))
    return unread


def _list_jobs(reading: Reading, dashboard: Dashboard) -> list[ListedJob]:
    try:
        return dashboard.jobs()
    except ClusterError as error:
        reading.problems.add(f"Ray's list of jobs could not be read, so only journals tell of jobs: {error}")
        return []


def _log_reader(settings: Settings) -> Callable[[str], list[Incident]]:
    # Most clusters have a journal for every job, and loading the rules is most of a short run.
    rulebook = functools.cache(lambda: load_rulebook(settings.rule_paths)[0])

    def read(text: str) -> list[Incident]:
        reader = ConsoleReader(rulebook(), SOURCE)
        reader.feed(text.encode(errors="replace"))
        return reader.finish()

    return read


def _read_kept(reading: Reading, state_dir: str, node_id: str) -> bool:
    files = glob.glob(os.path.join(glob.escape(state_dir), "*", f"journal-{glob.escape(node_id)}*.jsonl"))
    for file in sorted(files):
        reading.read(file)
    return bool(files) and any(known == node_id for _, known in reading.history.nodes)


@contextmanager
def _pointed_at(address: str | None) -> Iterator[None]:
    """Ray lets two variables overrule an address that it is given. A calling program gets them back."""
    names = ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS")
    overruling = {name: os.environ[name] for name in names if address and name in os.environ}
    os.environ.update(dict.fromkeys(overruling, address or ""))
    try:
        yield
    finally:
        os.environ.update(overruling)


def _connect(address: str | None, client: futures.Future[Any]) -> None:
    try:
        from ray.util.state import StateApiClient

        client.set_result(StateApiClient(address))
    except Exception as error:  # Each release of Ray raises types of its own.
        client.set_exception(ClusterError(_reason(error)))


def _reason(error: object) -> str:
    return " ".join(str(error).split())[:300] or type(error).__name__
