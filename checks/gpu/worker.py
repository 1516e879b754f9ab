"""Stands in for a Ray worker. It is copied to the path of Ray's own script, so that the probe arms itself.

It runs the scene that each line of its input names, and answers with a line of JSON.
"""

import json
import os
import sys
import traceback
import types


def main():
    flags = dict(word[2:].split("=", 1) for word in sys.argv[1:])
    session = os.path.join(flags["temp-dir"], flags["session-name"])
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    for descriptor, ending in ((1, "out"), (2, "err")):
        name = f"worker-{flags['worker-id']}-{flags['job-id']}-{os.getpid()}.{ending}"
        with open(os.path.join(session, "logs", name), "ab") as log:
            os.dup2(log.fileno(), descriptor)
    from ray._private.worker import connect
    from ray.exceptions import RayTaskError

    connect(
        types.SimpleNamespace(flags=flags, node_id=flags["node-id"], get_session_dir_path=lambda: session)
    )
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        try:
            from checks.gpu import scenes

            answer = {"result": getattr(scenes, name)(*arguments)}
        except Exception as error:
            traceback.print_exc()
            RayTaskError(name, "", error)
            answer = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(answer), file=answers)


if __name__ == "__main__":
    main()
