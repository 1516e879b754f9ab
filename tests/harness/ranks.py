"""Real gloo ranks with the real probe, on stand-in nodes with real agents. No Ray runs."""

import os
import subprocess
import zlib
from contextlib import ExitStack, suppress
from pathlib import Path

from rayvitals import api
from tests.harness import hang_scenes
from tests.harness.stand_in import StandInNode
from tests.harness.waiting import wait_for
from tests.harness.worker_script import worker_command, worker_script

WORKER = """
import os, sys, time, types
sys.path.insert(0, {folder!r})
from rayvitals.probe import records, spool
from hang_scenes import play, play_in_children
folder, name, rank, size, job = os.environ["SCENE"].split()
worker = types.SimpleNamespace(current_job_id=bytes.fromhex(job))
spool.note(records.Connected(job_id=job))
sys.modules["ray._private.worker"] = types.SimpleNamespace(global_worker=worker)
if os.environ.get("IN_CHILDREN"):
    play_in_children(folder, name, int(rank), int(size))
else:
    play(folder, name, int(rank), int(size))
# Like an actor between calls, it has none of the job's code on its stack.
import threading
threading.Thread(target=time.sleep, args=[600]).start()
"""


class Ranks(ExitStack):
    def __init__(self, folder, hang_seconds):
        super().__init__()
        self.folder, self.processes = folder, {}
        self.script = worker_script(folder, WORKER.format(folder=str(Path(hang_scenes.__file__).parent)))
        self.nodes = []
        for name in ("node-a", "node-b"):
            env = {"RAYVITALS_HANG_SECONDS": str(hang_seconds), "RAYVITALS_NODE_NAME": name}
            self.nodes.append(self.enter_context(StandInNode(folder / name, env)))
            self.nodes[-1].start_agent()

    def start(self, scene, places, **env):
        """`places` has each rank's node: "aab" is two ranks on the first and one on the second."""
        (self.folder / scene).mkdir()
        for rank, place in enumerate(places):
            node = self.nodes["ab".index(place)]
            told = {"SCENE": f"{self.folder / scene} {scene} {rank} {len(places)} {self.job(scene)}"}
            process = subprocess.Popen(
                worker_command(self.script, node.session_dir, node.id),
                env=os.environ | told | {"RAYVITALS": "1", "GLOO_SOCKET_IFNAME": "lo"} | env,
            )
            self.processes[scene, rank] = process
            self.callback(_end, process)

    def job(self, scene):
        return f"{zlib.crc32(scene.encode()):08x}"

    def go_on(self, scene):
        (self.folder / scene / "go-on").touch()

    def began(self, scene):
        return wait_for(lambda: hang_scenes.began(self.folder / scene), f"the scene {scene}", 300)

    def pids(self, scene):
        return [process.pid for (name, _), process in self.processes.items() if name == scene]

    def explained(self, scene):
        """The scene's incidents, by all that the nodes' journals say."""
        found = api.explain(*(node.logs / "rayvitals" for node in self.nodes)).incidents
        return [each for each in found if each.job_id == self.job(scene)]


def _end(process):
    with suppress(OSError):
        process.kill()
    process.wait()
