import subprocess
import sys

PROGRAM = """
import sys
from rayvitals.sinks.otel.lean_import import import_requests
import_requests()
print("requests" in sys.modules, "charset_normalizer" in sys.modules)
import charset_normalizer
"""


def test_requests_comes_quietly_without_the_guesser_which_can_still_be_imported():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "True False\n", "")
