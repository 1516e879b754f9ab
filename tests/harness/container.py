"""What a container gives Ray: a memory limit, on the cgroup that it sees at the top of the hierarchy."""

from contextlib import contextmanager

from tests.harness.cgroups import NodeCgroup

ENTER = 'echo $$ >"$0/cgroup.procs" && mount --bind "$0" "$1" && shift && exec "$@"'


@contextmanager
def container(limit):
    """Yields the cgroup's folder, and the prefix for a command that runs inside."""
    with NodeCgroup() as node, node.capped(limit) as folder:
        top = "/sys/fs/cgroup" if (folder / "memory.max").exists() else "/sys/fs/cgroup/memory"
        yield folder, ["unshare", "--mount", "sh", "-c", ENTER, folder, top]
