"""Checks rayvitals against this machine's GPUs. It needs torch and this package, and starts no Ray."""

import argparse
import importlib.util
import shutil
import sys
import tempfile
import time

#: For all the checks together, and for any one of them.
SECONDS, SECONDS_EACH = 280, 90
NO_GPU = 2


def main():
    began = time.monotonic()
    for package in ("torch", "rayvitals"):
        if importlib.util.find_spec(package) is None:
            return refuse(f"{sys.executable} has no {package}. Install it, or name another Python in PYTHON.")
    from checks.gpu.node import FailedError, GpuNode
    from checks.gpu.steps import CHECKS, Machine

    parser = argparse.ArgumentParser("scripts/check gpu", description=__doc__)
    parser.add_argument("--only", action="append", choices=CHECKS, help="run this check; may be repeated")
    parser.add_argument("--rehearse", action="store_true", help="run what can be run on the CPU and gloo")
    options = parser.parse_args()
    folder = tempfile.mkdtemp(prefix="rayvitals-gpu-")
    with GpuNode(folder) as node:
        try:
            node.deadline = began + SECONDS_EACH
            machine = Machine(**node.start("describe").result())
            is_armed = any(node.spools.glob("*.jsonl"))
        except FailedError as error:
            return refuse(f"torch could not look for a GPU. {error} The logs are in {node.logs}.")
        finally:
            node.end_workers()
        obstacle = None
        if not (machine.count or options.rehearse):
            obstacle = f"No GPU was found: torch {machine.torch} sees none. Nothing was checked."
        elif not is_armed:
            obstacle = "The probe did not start. Install the package with pip; PYTHONPATH is not enough."
        else:
            machine = Machine(machine.torch, 0) if options.rehearse else machine
            print(f"torch {machine.torch}, {machine.count} GPUs", flush=True)
            node.start_agent()
            results = [run(name, CHECKS[name], node, machine, began) for name in options.only or CHECKS]
    if obstacle:
        shutil.rmtree(folder)
        return refuse(obstacle)
    counts = ", ".join(f"{results.count(each)} {each}" for each in ("ok", "skipped", "FAILED"))
    print(f"{counts}, in {time.monotonic() - began:.0f} s.")
    if options.rehearse:
        print("This was a rehearsal on the CPU, and says nothing about a GPU.")
    if "FAILED" in results:
        print(f"The workers' logs and the agent's journal are in {node.logs}.")
        return 1
    shutil.rmtree(folder)
    return 0


def run(name, check, node, machine, began):
    from checks.gpu.node import FailedError
    from checks.gpu.steps import SkippedError

    node.deadline = min(time.monotonic() + SECONDS_EACH, began + SECONDS)
    try:
        if not node.seconds_left():
            raise FailedError(f"No time was left. Run it alone, with --only {name}.")
        result, said = "ok", check(node, machine)
        node.expect_working_hooks()
    except SkippedError as reason:
        result, said = "skipped", reason
    except FailedError as error:
        result, said = "FAILED", error
    finally:
        node.end_workers()
    print(f"{result:8}{name:16}{said}", flush=True)
    return result


def refuse(why):
    print(why, file=sys.stderr)
    return NO_GPU


if __name__ == "__main__":
    sys.exit(main())
