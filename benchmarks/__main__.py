"""Runs every benchmark, or those named. docs/cost.md has the method. Linux only.

.venv/bin/python -m benchmarks [NAME...]
"""

import subprocess
import sys

NAMES = (
    "idle",
    "memory",
    "output",
    "mtail",
    "instructions",
    "jobs",
    "latency",
    "explain",
    "causes",
    "stacks",
    "hangs",
    "children",
)


def main():
    names = sys.argv[1:] or NAMES
    if unknown := set(names) - set(NAMES):
        sys.exit(f"No benchmark is called {', '.join(sorted(unknown))}. There are: {', '.join(NAMES)}.")
    failed = []
    for name in names:
        print(f"\n== {name}", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
