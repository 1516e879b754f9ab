"""Writes what one node's agent would have put in its journal."""

from rayvitals import events, journal
from rayvitals.causes import Cause, Component, JobStatus, Phase, Role, Routine, Vendor
from rayvitals.diagnosis.cluster.history import History
from rayvitals.diagnosis.cluster.verdict import conclude
from rayvitals.events import RankState
from rayvitals.explain.journals import JournalReader
from rayvitals.explain.report import Report
from rayvitals.incident import Incident
from rayvitals.node import Node

SESSION = "session_2026-01-02_03-04-05_000001_1"
EPOCH = 1_800_000_000.0


class Journal:
    def __init__(self, number, *, host=None, skew=0.0, node_id=None, ray_version="2.61.0", session=SESSION):
        node_id = node_id or f"{number:056x}"
        self.node = Node(session, node_id, f"192.0.2.{number}", host or f"node-{number}", "", ray_version)
        self.records = [self.node]
        self.epoch = EPOCH + skew

    def process(self, pid, started=0.0, name=None):
        life_id = f"{self.node.node_id[-16:]}{pid:016x}"
        return events.Process(
            life_id=life_id,
            pid=pid,
            component=Component.WORKER,
            started=self.epoch + started,
            name=name,
            job_id="01000000",
        )

    def incident(self, id, cause, at=0.0, **fields):
        role = Role.CASCADE if cause is Cause.COLLECTIVE_PEER_LOST else Role.ROOT
        defaults = {
            "role": role,
            "session": self.node.session,
            "node": self.node.ip,
            "node_id": self.node.node_id,
            "host": self.node.host,
            "component": Component.WORKER,
            "job_id": "01000000",
            "summary": f"It was {cause}.",
            "advice": "Mend it.",
            "time": self.epoch + at,
        }
        incident = Incident(id=id, cause=cause, **{**defaults, **fields})
        self.records.append(
            events.IncidentReported(time=self.epoch + at, incident=incident, added=1, first=True)
        )
        return self

    def job(self, submission_id, status, at=0.0, *, job_id="01000000", **fields):
        fields = {"started": self.epoch, "job_id": job_id, "submission_id": submission_id, **fields}
        self.records.append(events.JobChanged(time=self.epoch + at, status=JobStatus(status), **fields))
        return self

    def driver(self, id, cause, at=0.0, **fields):
        return self.incident(id, cause, at, component=Component.DRIVER, **fields)

    def rank(self, rank, state, at=0.0, *, group="g", world_size=2, phase=Phase.RENDEZVOUS, **fields):
        self.records.append(
            events.RankChanged(
                time=self.epoch + at,
                process=self.process(100 + rank),
                group=group,
                rank=rank,
                world_size=world_size,
                state=state,
                phase=None if state is RankState.JOINED else phase,
                **fields,
            )
        )
        return self

    def life(self, pid, started, ended, cause=None, name=None, incident_id=None):
        process = self.process(pid, started, name)
        self.records.append(events.WorkerSpawned(time=process.started, process=process))
        self.records.append(
            events.WorkerExited(
                time=self.epoch + ended,
                process=process,
                cause=cause,
                routine=None if cause else Routine.IDLE,
                incident_id=incident_id,
            )
        )
        return self

    def device_inits(self, *, ok, failed, failure=Cause.DEVICE_INIT_FAILED, reported=True):
        if failed and reported:
            self.incident(f"init-{self.node.node_id}", failure, count=failed)
        for pid in range(ok + failed):
            cause = failure if pid < failed else None
            attempt = events.DeviceInitTimed(
                time=self.epoch, process=self.process(pid), vendor=Vendor.NVIDIA, seconds=1, cause=cause
            )
            self.records.append(attempt)
        return self

    def __bytes__(self):
        return b"".join(map(journal.encode, self.records))

    def write(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"journal-{self.node.node_id}.jsonl"
        path.write_bytes(bytes(self))
        return path


def report_of(*journals, consoles=()):
    history = History()
    for one in journals:
        reader = JournalReader(history, "journal")
        reader.feed(bytes(one))
        assert reader.finish() is None
    return Report(**vars(conclude(history, consoles)))
