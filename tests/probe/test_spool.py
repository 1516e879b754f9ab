import shutil
import stat
from pathlib import Path

import pytest

from rayvitals.probe.spool import SEGMENT_BYTES, UNREAD_SEGMENTS
from rayvitals.system import layout
from tests.probe.probed import NODE_ID

NOTE = """
from rayvitals.probe import records, spool
def note(kind, **fields): spool.note(records.KINDS[kind](**fields))
"""
FLOOD = "for _ in range(1000): note('error', text='x' * 4000)\n"
#: Files stop growing as on a full disk. Python ignores the signal that comes with it.
LIMIT = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({0}, {0}))\n"


@pytest.fixture
def spare(probed):
    folder = Path(layout.SHARED_MEMORY, layout.spare_spool_name(probed.session.name, NODE_ID))
    folder.mkdir()
    yield folder
    shutil.rmtree(folder)


@pytest.mark.parametrize(
    ("ending", "kind"), [("os._exit(3)", "exit"), ("libc.exit(3)", "exit"), ("os.abort()", "signal")]
)
def test_last_words_never_land_in_a_file_that_took_our_descriptor(probed, ending, kind):
    probed.run_as_without_us(f"os.closerange(3, 256); files = [open('own', 'a') for _ in range(9)]; {ending}")
    assert probed.script.with_name("own").read_text() == ""
    assert len(probed.records(kind)) == 1


def test_programs_that_it_starts_inherit_no_descriptor_of_ours(probed):
    probed.run_as_without_us("os.execvp('ls', ['ls', '/proc/self/fd'])")


@pytest.mark.parametrize("ending", ["note('losses'); os._exit(3)", "sys.exit(3)"])
def test_a_full_spool_stays_capped_counts_its_losses_and_takes_the_last_words(probed, ending):
    assert probed.run(NOTE + FLOOD + ending).status == 3
    assert (
        sum(file.stat().st_size for file in probed.spool.iterdir()) < SEGMENT_BYTES * UNREAD_SEGMENTS * 1.05
    )
    assert len(probed.records("error")) + sum(note.get("dropped", 0) for note in probed.records()) == 1000
    assert probed.records("exit")[0]["code"] == 3


def test_a_full_spool_still_takes_the_end_of_a_setup_whose_start_it_holds(probed):
    setup = "note('setup_began'); note('setup_ended')\n"
    probed.run(f"{NOTE}note('setup_began')\n{FLOOD}note('setup_ended')\n{setup * 3}")
    assert (len(probed.records("setup_began")), len(probed.records("setup_ended"))) == (1, 1)


def test_there_is_room_again_once_the_agent_has_deleted_a_segment(probed):
    probed.run(f"{NOTE}{FLOOD}import glob; os.remove(min(glob.glob('{probed.spool}/*'))); note('named')")
    assert probed.records("named")[0]["dropped"] > 0


def test_records_go_to_shared_memory_while_the_disk_is_full(probed, spare):
    probed.run(f"{NOTE}note('named', name='x' * 300)\n{LIMIT.format(300)}note('winding_down'); os._exit(3)")
    assert [note["kind"] for note in probed.records(folder=spare)] == ["winding_down", "exit"]


def test_files_do_not_pile_up_when_shared_memory_is_full_too(probed, spare):
    outcome = probed.run(f"{NOTE}{LIMIT.format(1)}{FLOOD}print('done')")
    assert (outcome.status, outcome.stdout, outcome.stderr) == (0, "done\n", "")
    assert len([*spare.iterdir(), *probed.spool.iterdir()]) <= UNREAD_SEGMENTS + 1


def test_a_session_folder_that_cannot_be_written_costs_the_job_nothing(probed):
    (probed.session / "rayvitals").write_text("in the way")
    outcome = probed.run("print('done'); os._exit(3)")
    assert (outcome.status, outcome.stdout, outcome.stderr) == (3, "done\n", "")


def test_spools_are_private_to_the_user_and_the_group(probed):
    probed.run("", before=["sh", "-c", 'umask 0; exec "$@"', "sh"])
    made = list(probed.session.rglob("*"))
    assert len(made) == 3
    assert not any(path.stat().st_mode & stat.S_IRWXO for path in made)


def test_after_a_cleaner_has_deleted_the_spool_a_new_one_takes_the_records(probed):
    clean = "import shutil; shutil.rmtree(os.path.dirname(os.path.dirname(spool.current.path)))\n"
    assert probed.run(NOTE + clean + "note('losses'); os._exit(3)").status == 3
    assert [record["kind"] for record in probed.records()] == ["losses", "exit"]
