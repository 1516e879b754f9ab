"""What keeps stacks from being read on a node, and how to allow them."""

import sys

from rayvitals.sources.stacks.stack import Obstacle

_AS_ROOT = "Run `sudo rayvitals stacks` on that node, or give Ray's processes CAP_SYS_PTRACE."
_BY_SCOPE = {
    1: "Yama lets a stack be read only where the probe has granted that. It has not in a forked child, in a "
    f"process without the probe, or in one that has named a ptracer of its own. {_AS_ROOT}",
    2: "Yama's kernel.yama.ptrace_scope is 2, so reading a stack takes privilege. "
    f"{_AS_ROOT} Setting the scope to 1 allows it too.",
    3: "Yama's kernel.yama.ptrace_scope is 3, so nobody can read a stack. Boot with the scope at 1.",
}
_OTHERWISE = (
    "The system refused to let the process's memory be read: it is another user's, or a seccomp, SELinux or "
    f"AppArmor profile forbids it. {_AS_ROOT}"
)


def remedy(obstacle: Obstacle | None, yama_scope: int | None) -> str | None:
    """None where there is nothing to mend."""
    match obstacle:
        case Obstacle.SWITCHED_OFF:
            return "Stacks are switched off. Take `stacks` out of RAYVITALS_DISABLE, and restart Ray."
        case Obstacle.NO_PY_SPY:
            return "py-spy is missing. Run `pip install py-spy` in Ray's environment."
        case Obstacle.REFUSED if sys.platform == "darwin":
            return "On macOS only root can read a stack. Run `sudo rayvitals stacks`."
        case Obstacle.REFUSED:
            return _BY_SCOPE.get(yama_scope or 0, _OTHERWISE)
    return None
