from rayvitals.agent.log_file import LOG_BYTES, log, log_to_file
from rayvitals.system.private_files import Folder


def test_a_full_log_is_rotated_and_goes_on(tmp_path):
    with Folder.open(tmp_path) as logs, log_to_file(logs, "n"):
        for number in range(5):
            log.warning("%s line %d", "x" * (LOG_BYTES // 3), number)
    assert sorted(path.name for path in tmp_path.glob("*/*")) == ["agent-n.log", "agent-n.log.1"]
    assert (tmp_path / "rayvitals/agent-n.log").read_text().endswith("line 4\n")
