"""Fuzzes one of our parsers with atheris, which is not among the project's dependencies.

    pip install atheris
    python -m fuzz.parsers spool -max_total_time=60

Run it from the checkout. Keep each finding as a test in tests/sources/test_hostile_text.py.
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["rayvitals"]):
    from fuzz.targets import TARGETS


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(f"usage: python -m fuzz.parsers {{{','.join(TARGETS)}}} [libFuzzer's flags]")
    target, seeds = TARGETS[sys.argv[1]]
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds):
            Path(corpus, str(number)).write_bytes(seed if isinstance(seed, bytes) else seed.encode())
        atheris.Setup([sys.argv[0], "-timeout=5", *sys.argv[2:], corpus], target)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
