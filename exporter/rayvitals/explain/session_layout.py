"""Where Ray keeps a session's files, and which of them are consoles."""

import re
from pathlib import Path

from rayvitals import journal

IN_SESSION = re.compile(r"(?P<session>(?:.*/)?session_(?:latest|\d{4}-[^/]*))/(?P<path>.+)")
#: People rename the folder, or pack only `logs`, so Ray's own file names mark a session too.
RAYS_FILE = re.compile(
    r"(?P<logs>.*?)/(?P<path>(?:old/)?(?:"
    r"(?:raylet|gcs_server|monitor|log_monitor|dashboard\w*|runtime_env\w*|ray_client_server\w*|agent-\d+)"
    r"(?:\.\d+)?\.(?:out|err|log)"
    r"|(?:\w+_)?worker-[0-9a-f]{56}-[^/]*|python-core-[^/]*|job-driver-[^/]*|runtime_env_setup-[^/]*"
    r"|debug_state\w*\.txt|ray_process_exit\.log|(?:export_)?events/event_[^/]*"
    rf"|{journal.FOLDER}/(?:journal|incident)-[^/]*"
    r")(?:\.\d+)?)"
)
CONSOLE = re.compile(r"logs/(?:old/)?(?:job-driver-[^/]*\.log|[^/]*\.err)(?:\.\d+)?")
#: The readable reports that agents write. They repeat the journal, and quote the logs.
OUR_REPORT = re.compile(rf"/(?:{journal.FOLDER}/incident-[^/]*|incident-[0-9a-f]{{8,}})\.txt(?:\.tmp)?$")
AGENT_CONSOLE = re.compile(r"logs/(?:old/)?(?:dashboard|runtime_env)_agent\.err(?:\.\d+)?")
DASHBOARD_CONSOLE = re.compile(r"logs/(?:old/)?dashboard(?:_[A-Z]\w*)?\.err(?:\.\d+)?")


def is_rays_own(name: str) -> bool:
    """Whether Ray keeps it in a session for its own use: all beside `logs`, and the files that it names."""
    place = locate(name)
    return bool(place and (not place[1].startswith("logs/") or RAYS_FILE.fullmatch(name)))


def locate(name: str) -> tuple[str, str] | None:
    """The session folder that a file is of, and its path in it, such as `logs/raylet.out`."""
    inside = IN_SESSION.fullmatch(name)
    if inside and ("/" in inside["path"] or not RAYS_FILE.fullmatch(name)):
        # A console that someone saved at the top of a session is theirs, not Ray's.
        if "/" not in inside["path"] and name.endswith((".out", ".err", ".log", ".txt")):
            return None
        return inside["session"], inside["path"]
    if loose := RAYS_FILE.fullmatch(name):
        return loose["logs"].removesuffix("/logs"), f"logs/{loose['path']}"
    return None


def latest_session(temp_dir: str, state_dir: str | None) -> list[str]:
    """This node's latest session and its part of the state folder, or the state folder's latest alone."""
    link = Path(temp_dir, "session_latest")
    session = link.resolve() if link.is_dir() else _newest(temp_dir)
    if session is None:
        kept = _newest(state_dir) if state_dir else None
        return [str(kept)] if kept else []
    kept = Path(state_dir, session.name) if state_dir else None
    return [str(session), *([str(kept)] if kept and kept.is_dir() else [])]


def _newest(folder: str) -> Path | None:
    # A session's name starts with its date and time.
    return max((path for path in Path(folder).glob("session_[0-9]*") if path.is_dir()), default=None)
