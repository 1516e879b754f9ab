"""Plays the fault catalogue on a real Ray, and prints what stock Ray says beside our verdict.

.venv/bin/python -m benchmarks.causes
"""

import re
import textwrap

from rayvitals.faults.catalogue import SCENARIOS, rays_gist
from tests.harness.cluster import OLD_KERNEL, Cluster


def rays_answer(said):
    gist = rays_gist(said)
    if "SIGSEGV" in gist and "OOM" in gist:
        return "three guesses"
    gist = re.sub(r"^Worker exits (?:unexpectedly|by an user)[^.]*\. ", "", gist)
    return textwrap.shorten(re.split(", actor_id| Placement group id", gist)[0], 80, placeholder=" ...")


def our_answer(cluster, pid):
    # A death that repeats an earlier one is counted in that one's incident.
    for incident in cluster.incidents(pid=pid) or cluster.incidents(id=cluster.exit_of(pid).incident_id):
        code = f"code {incident.exit_code}" if incident.cause == "exited" else None
        details = (
            incident.signal,
            code,
            incident.sender and "sender",
            incident.certainty == "inferred" and "inferred",
        )
        return ", ".join([f"`{incident.cause}`", *filter(None, details)])
    return f"routine: `{cluster.exit_of(pid).routine}`"


def main():
    answers = {name: [] for name in SCENARIOS}
    for env in ({}, OLD_KERNEL):
        with Cluster(env=env) as cluster:
            cluster.start()
            for name, told in cluster.play(SCENARIOS).items():
                answers[name] = answers[name] or [rays_answer(told["ray_said"])]
                answers[name].append(our_answer(cluster, told["pid"]))
    print(
        "| Scenario | Ray's error in the driver | rayvitals | With `exit_status,kernel` off |\n"
        "|---|---|---|---|"
    )
    for name, (ray, full, old) in answers.items():
        print(f"| {SCENARIOS[name].title} | {ray} | {full} | {'the same' if old == full else old} |")


if __name__ == "__main__":
    main()
