"""Starting a Python process of our own."""

import os
import sys

#: Python imports from the folder in which it starts, and the user's may hold a `queue.py` or a `json.py`.
START_FOLDER = os.path.dirname(sys.executable)
_USERS_FOLDER = "RAYVITALS_WORKING_DIR"


def carrying_working_dir() -> dict[str, str]:
    """The variable by which a process that starts in START_FOLDER finds its way back."""
    try:
        return {_USERS_FOLDER: os.getcwd()}
    except OSError:
        return {}


def return_to_working_dir() -> None:
    """Paths in the settings may be relative to it."""
    if os.path.isdir(folder := os.environ.get(_USERS_FOLDER, "")):
        os.chdir(folder)
