"""Reads every node's journals through the log API of Ray's dashboard."""

import glob
import os
import threading
import time
from collections.abc import Iterator
from concurrent import futures
from contextlib import contextmanager
from typing import Any

from rayvitals import journal
from rayvitals.explain.archives import CHUNK
from rayvitals.explain.reading import Reading
from rayvitals.explain.report import UnreadNode

CONNECT_SECONDS = 20
REQUEST_SECONDS = 10
CLUSTER_SECONDS = 120
PARALLEL_NODES = 8
MAX_NODES = 10_000


class ClusterError(Exception):
    pass


class Dashboard:
    def __init__(self, address: str | None) -> None:
        """Ray's own client finds the dashboard and its token, but retries a dead address for minutes."""
        client: futures.Future[Any] = futures.Future()
        threading.Thread(target=_connect, args=(address, client), daemon=True).start()
        if not futures.wait([client], CONNECT_SECONDS).done:
            raise ClusterError(f"no answer within {CONNECT_SECONDS} s")
        self._client = client.result()
        self._deadline = time.monotonic() + CLUSTER_SECONDS

    def nodes(self) -> list[dict[str, Any]]:
        return list(self._result("nodes", limit=MAX_NODES)["result"])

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


def read_cluster(reading: Reading, dashboard: Dashboard, state_dir: str | None) -> list[UnreadNode]:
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

    with futures.ThreadPoolExecutor(PARALLEL_NODES) as pool:
        unread = [node for node in pool.map(read_node, dashboard.nodes()) if node]
    return [node for node in unread if not (state_dir and _read_kept(reading, state_dir, node.node_id))]


def _read_kept(reading: Reading, state_dir: str, node_id: str) -> bool:
    files = glob.glob(os.path.join(glob.escape(state_dir), "*", f"journal-{glob.escape(node_id)}*.jsonl"))
    for file in sorted(files):
        reading.read(file)
    return bool(files) and any(known == node_id for _, known in reading.history.nodes)


def _connect(address: str | None, client: futures.Future[Any]) -> None:
    try:
        if address:
            # Ray lets these variables overrule an address that it is given.
            os.environ["RAY_ADDRESS"] = os.environ["RAY_API_SERVER_ADDRESS"] = address
        from ray.util.state import StateApiClient

        client.set_result(StateApiClient(address))
    except Exception as error:  # Each release of Ray raises types of its own.
        client.set_exception(ClusterError(_reason(error)))


def _reason(error: object) -> str:
    return " ".join(str(error).split())[:300] or type(error).__name__
