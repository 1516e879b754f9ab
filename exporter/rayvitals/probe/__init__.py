"""Runs inside Ray's processes and only appends to a spool. Standard library only."""

import os


def arm(component: str | None, flags: dict[str, str]) -> None:
    """`component` is None in any other Python process, which may yet turn out to be a driver."""
    from rayvitals.probe import frameworks

    if "probe" in os.environ.get("RAYVITALS_DISABLE", "").lower().replace(" ", "").split(","):
        return
    if component is not None:
        from rayvitals.probe import lifetime

        if not lifetime.begin(component, flags) or component != "worker":
            return
    frameworks.watch()
