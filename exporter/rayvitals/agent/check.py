"""Prints what is wrong with the settings that only the agent's own code can judge, one problem a line."""

import os
import tempfile
from collections.abc import Iterator, Mapping

from rayvitals.node import Node
from rayvitals.settings import read_settings
from rayvitals.sinks.metrics.sink import Metrics
from rayvitals.sinks.otel.sink import open_otel
from rayvitals.sources.rule_files import load_rulebook
from rayvitals.system import own_process


def problems(env: Mapping[str, str]) -> Iterator[str]:
    settings = read_settings(env)
    if settings.rule_paths:
        yield from load_rulebook(settings.rule_paths)[1]
    node = Node(session="", node_id="", ip="", host="")
    try:
        open_otel(node, Metrics(node), env)
    except ValueError as error:
        yield f"{error} Nothing is sent by OTLP."
    if settings.state_dir:
        try:
            os.makedirs(settings.state_dir, exist_ok=True)
            tempfile.TemporaryFile(dir=settings.state_dir).close()
        except OSError as error:
            yield (
                f"RAYVITALS_STATE_DIR: cannot write to {settings.state_dir} ({error.strerror}). "
                "Journals stay in the session's log folder only."
            )


if __name__ == "__main__":
    own_process.return_to_working_dir()
    for problem in problems(os.environ):
        print(" ".join(problem.split()), flush=True)
    # Without flushing: the sink opened above must send nothing.
    os._exit(0)
