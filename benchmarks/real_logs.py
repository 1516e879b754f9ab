"""Scores `explain` on whole logs and session folders from public repositories.

    python benchmarks/real_logs.py CLONES --half work

real_logs.tsv lists each case with its model-labelled cause. CLONES holds the repositories, each at
`owner+name` or `owner/name`. Rules are written against the `work` half; `held_out` only measures them.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from rayvitals.explain import read_report
from rayvitals.settings import Settings

CASES = Path(__file__).with_suffix(".tsv")


class Missing(Exception):
    pass


def git_directory(clones: Path, repository: str) -> Path:
    for folder in (clones / repository.replace("/", "+"), clones / repository):
        for candidate in (folder / ".git", folder, *sorted(folder.glob("*"))):
            if (candidate / "HEAD").is_file() and (candidate / "objects").is_dir():
                return candidate
    raise Missing("there is no clone")


def git(directory: Path, *arguments: str) -> bytes:
    command = ["git", "--literal-pathspecs", f"--git-dir={directory}", *arguments]
    run = subprocess.run(command, capture_output=True)
    if run.returncode:
        raise Missing(run.stderr.decode(errors="replace").strip())
    return run.stdout


def copy_out(directory: Path, commit: str, path: str, target: Path) -> None:
    """Keeps the paths, since Ray's file names say whose log each is."""
    entries = git(directory, "ls-tree", "-rz", commit, "--", path).decode().split("\0")[:-1]
    if not entries:
        raise Missing("the commit has no such path")
    for entry in entries:
        header, name = entry.split("\t", 1)
        mode, _, blob = header.split()
        # Neither a link nor a submodule, nor a path that leaves the folder.
        if mode.startswith("100") and (target / name).resolve().is_relative_to(target):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (target / name).write_bytes(git(directory, "cat-file", "blob", blob))


def answer(clones: Path, case: dict[str, str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        target = Path(folder).resolve()
        copy_out(git_directory(clones, case["repository"]), case["commit"], case["path"], target)
        report = read_report([str(target / case["path"])], Settings())
    return str(report.cause) if report.readable else "unreadable"


def grade(case: dict[str, str], cause: str) -> str:
    if cause in (case["cause"], *case["also_ok"].split(",")):
        return "right"
    return "silent" if cause in ("none", "unknown") and case["cause"] != "none" else "wrong"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clones", type=Path, help="the folder of clones")
    parser.add_argument("--half", required=True, choices=("work", "held_out"))
    parser.add_argument("--only", default="", metavar="TEXT", help="cases whose repository or path has TEXT")
    args = parser.parse_args()
    with CASES.open(newline="", encoding="utf-8") as file:
        rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE, restval="")
        cases = [row for row in rows if row["half"] == args.half]
    grades: Counter[str] = Counter()
    healthy: Counter[str] = Counter()
    for case in cases:
        name = f"{case['repository']}@{case['commit'][:10]}:{case['path']}"
        if args.only not in name:
            continue
        try:
            cause = answer(args.clones, case)
        except Missing as reason:
            result, detail = "missing", str(reason)
        else:
            result, detail = grade(case, cause), f"expected {case['cause']}, got {cause}"
            healthy[result] += case["cause"] == "none"
        grades[result] += 1
        if result != "right":
            print(f"{result:7} {name}: {detail}", flush=True)
    scored = grades.total() - grades["missing"]
    share = f" ({grades['right'] / scored:.0%})" if scored else ""
    print(f"{grades['right']} of {scored} right{share}, {grades['silent']} silent, {grades['wrong']} wrong")
    print(f"false alarms: {healthy['wrong']} in {healthy.total()} healthy runs; missing: {grades['missing']}")
    return 1 if grades["missing"] or not scored else 0


if __name__ == "__main__":
    sys.exit(main())
