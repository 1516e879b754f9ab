import signal

from rayvitals.sources.stacks.signs import read_signs
from tests.harness.waiting import wait_for
from tests.sources.stacks.programs import SLEEPS, running

PRINTS_WHEN_TOLD = """
import signal
signal.signal(signal.SIGUSR1, lambda *_: print(flush=True))
print(flush=True)
while True: signal.pause()
"""


def test_a_drivers_output_shows_even_in_a_pipe(tmp_path):
    with running(tmp_path, PRINTS_WHEN_TOLD) as driver:
        before = read_signs({driver.pid: []}, {})[driver.pid]
        driver.send_signal(signal.SIGUSR1)
        driver.stdout.readline()
        wait_for(lambda: read_signs({driver.pid: []}, {})[driver.pid] != before, "the output to show")


def test_a_workers_output_is_its_files_and_a_dead_one_has_no_signs(tmp_path):
    (output := tmp_path / "worker.out").touch()
    with running(tmp_path, SLEEPS) as worker:
        files = {worker.pid: [output]}
        before = read_signs(files, {})
        assert read_signs(files, {}) == before != {}
        output.write_text("step 2")
        assert read_signs(files, {}) not in (before, {})
    assert read_signs(files, {}) == {}
