"""Ids that separate agents must agree on without talking to each other."""

import hashlib


def digest(*parts: object, length: int) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="replace")).hexdigest()[:length]


def group_trace_id(group: str) -> str:
    return digest("collective.setup", group, length=32)


def group_id(session: str, job_id: str | None, address: str, ranks: tuple[int, ...] | None) -> str:
    return digest(session, job_id, address, ranks, length=12)
