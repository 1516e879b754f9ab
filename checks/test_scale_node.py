"""The real agent on a stand-in node of ten times the usual size. With `-s` it prints what it measured."""

import random
import signal
import time
from pathlib import Path

from tests.harness.stand_in import StandInNode
from tests.harness.waiting import wait_for

LIVE, FILES, EXITS_A_SECOND, ROUNDS, ROUND_SECONDS = 5000, 100_000, 200, 4, 6
MB = 10**6


def size(folder):
    return sum(path.stat().st_size for path in folder.iterdir() if path.is_file())


def watches(agent):
    return sum(path.read_text().count("inotify wd:") for path in Path(f"/proc/{agent.pid}/fdinfo").iterdir())


def test_a_crowded_node_loses_no_exit_and_stays_flat(tmp_path):
    chance = random.Random(9)
    with StandInNode(tmp_path) as node:
        # Of long finished workers, whose pids the living ones reuse.
        for number in range(FILES // 2):
            for stream in ("out", "err"):
                (node.logs / f"worker-{number:056x}-01000000-{number + 2}.{stream}").touch()
        node.start_agent()
        agent = node.agent
        print(
            f"\nwith {FILES} files: {agent.memory_info().rss / MB:.0f} MB, {sum(agent.cpu_times()[:2]):.1f} s"
        )
        live = [node.spawn() for _ in range(LIVE)]
        node.wait_for_metric("worker_start_seconds_count", LIVE, timeout=120)
        print(f"with {LIVE} workers: {agent.memory_info().rss / MB:.0f} MB")

        crashed, retired, memory, series = [], [], [], []
        for _ in range(ROUNDS):
            exits = EXITS_A_SECOND * ROUND_SECONDS
            # Started ahead, since starting them can take longer than the round.
            successors = [node.run("ray::IDLE") for _ in range(exits)]
            began, cpu = time.monotonic(), sum(agent.cpu_times()[:2])
            for number, successor in enumerate(successors):
                time.sleep(max(0, began + number / EXITS_A_SECOND - time.monotonic()))
                end, ended = (node.retire, retired) if number % 10 else (node.crash, crashed)
                ended.append(live.pop(chance.randrange(len(live))))
                end(ended[-1])
                live.append(node.announce(successor))
            seconds = time.monotonic() - began
            node.wait_for_metric("worker_exits_total", len(crashed + retired), timeout=120)
            memory.append(agent.memory_info().rss / MB)
            series.append(len(node.samples()))
            each = (sum(agent.cpu_times()[:2]) - cpu) / exits * 1000
            print(
                f"{exits / seconds:.0f} exits/s: {each:.2f} ms each, {memory[-1]:.0f} MB, {series[-1]} series"
            )

        node.assert_accounts(crashed, retired)
        assert node.metric("workers") == LIVE
        assert not node.metric("dropped_total")
        assert memory[-1] < 1.15 * memory[1]
        assert series[0] == series[-1] <= 300
        assert agent.num_fds() < LIVE + 50
        # One for each folder that a source reads, however many workers there are.
        assert watches(agent) <= 5
        wait_for(lambda: len(list(node.spools.iterdir())) == LIVE, "the spools of the dead to be deleted")
        assert size(node.logs / "rayvitals") < 24 * 2**20
        print(
            f"{agent.num_fds()} descriptors, {watches(agent)} watches, "
            f"checkpoint {size(node.checkpoint.parent) / MB:.0f} MB"
        )

        node.stop_agent(signal.SIGKILL)
        crashed.append(live.pop())
        node.crash(crashed[-1])
        node.start_agent()
        node.assert_accounts(crashed, retired)
        print(f"restart: {node.agent.memory_info().rss / MB:.0f} MB, {sum(node.agent.cpu_times()[:2]):.1f} s")

        node.agent.suspend()
        for worker in live:
            node.retire(worker)
        node.agent.resume()
        node.wait_for_metric("worker_exits_total", len(crashed + retired + live), timeout=120)
        node.assert_accounts(crashed, retired + live)
        print(f"all ending at once: {node.agent.memory_info().rss / MB:.0f} MB")
