"""Whether the node is running, stopping or has failed, and the evidence for that."""

from dataclasses import dataclass

from rayvitals.causes import Component
from rayvitals.facts import NodeStopping, RayletGaveUp
from rayvitals.incident import Evidence
from rayvitals.settings.sources import SourceName

#: A raylet that still reports on workers this long after a stop was not stopped.
RESUME_SECONDS = 60.0


@dataclass(frozen=True)
class NodeFailure:
    """A death that takes the node's other processes with it."""

    time: float
    incident_id: str
    component: Component
    what: str

    def evidence_for(self, pid: int) -> Evidence:
        return Evidence(SourceName.PROCESSES, f"pid {pid} ended after {self.what}")


@dataclass
class NodeStatus:
    """The node is running until it has a `stop` or a `failure`. A stop can be undone; a failure is final."""

    stop: NodeStopping | None = None
    failure: NodeFailure | None = None
    #: The raylet's SIGTERM, which is a stop only if the rest of the node follows.
    raylet_signalled: NodeStopping | None = None
    raylet_gave_up: RayletGaveUp | None = None
    raylet_ended: float | None = None

    def on_stop(self, stop: NodeStopping) -> None:
        if not stop.on_purpose:
            self.raylet_signalled = self.raylet_signalled or stop
        elif self.stop is None or stop.time < self.stop.time:
            self.stop = stop

    def on_gave_up(self, said: RayletGaveUp) -> None:
        # When the whole node is signalled, a raylet that is already leaving may still blame an agent.
        if self.raylet_signalled is None or said.time <= self.raylet_signalled.time:
            self.raylet_gave_up = self.raylet_gave_up or said

    def on_raylet_activity(self, time: float) -> None:
        """Undoes a stop that never happened, such as a `ray stop` for another node on this host."""
        if self.stop and not self.failure and time - self.stop.time > RESUME_SECONDS:
            self.stop = None

    def is_failing(self) -> bool:
        return self.failure is not None or self.raylet_gave_up is not None
