import pytest

from rayvitals.explain.reading import Reading
from rayvitals.settings import Settings
from rayvitals.sources.rule_files import load_rulebook


@pytest.fixture(scope="module")
def explain(tmp_path_factory):
    path, (rulebook, _) = tmp_path_factory.mktemp("exports") / "export", load_rulebook()

    def explain(text):
        path.write_bytes(text.encode())
        reading = Reading(Settings())
        # Compiling the rules would be most of each call.
        reading._rulebook = rulebook
        reading.read(str(path))
        return reading.report()

    return explain
