"""What the tests may do on this machine."""

from pathlib import Path

import pytest


def is_real_root():
    """False in a user namespace, where `scripts/test` puts an ordinary user."""
    status, users = Path("/proc/self/status"), Path("/proc/self/uid_map")
    return users.exists() and "Uid:\t0\t" in status.read_text() and users.read_text().split()[2] != "1"


needs_real_root = pytest.mark.skipif(not is_real_root(), reason="needs root on Linux")
