import ast
import sys
from pathlib import Path

import pytest

import rayvitals

PACKAGE = Path(rayvitals.__file__).parent
FOOTPRINT = """
    import threading
    print(sorted(name for name in sys.modules if name.startswith("rayvitals")))
    print([getattr(finder, "__module__", "") for finder in sys.meta_path], os._exit, threading.active_count())
    print([line for line in open("/proc/self/status") if line.startswith(("SigCgt", "Threads"))])
    print(os.listdir("/proc/self/fd"))
"""


@pytest.mark.parametrize("switch", [None, ""])
def test_without_the_switch_nothing_of_ours_is_even_imported(probed, switch):
    outcome = probed.run(FOOTPRINT, switch=switch)
    assert outcome.stdout.startswith("[]\n")
    assert "rayvitals" not in outcome.stdout + outcome.stderr
    assert not list(probed.session.iterdir())


@pytest.mark.parametrize("options", [{"switch": "0"}, {"switch": "off"}])
def test_switched_off_it_hooks_nothing(probed, options):
    without = probed.run(FOOTPRINT, switch=None).stdout.splitlines()[1:]
    assert probed.run(FOOTPRINT, **options).stdout.splitlines()[1:] == without
    assert not list(probed.session.iterdir())


def test_the_probe_can_be_disabled_alone(probed):
    without = probed.run(FOOTPRINT, switch=None).stdout.splitlines()[1:]
    assert probed.run(FOOTPRINT, RAYVITALS_DISABLE="kernel, Probe").stdout.splitlines()[1:] == without
    assert not list(probed.session.iterdir())


def test_a_python_that_is_not_rays_gets_no_handler_thread_or_file(probed):
    probed.script = probed.session.with_name("plain.py")
    without = probed.run(FOOTPRINT, switch=None).stdout.splitlines()[2:]
    assert probed.run(FOOTPRINT).stdout.splitlines()[2:] == without
    assert not list(probed.session.iterdir())


def source_of(module):
    path = PACKAGE.parent.joinpath(*module.split("."))
    return next((file for file in (path / "__init__.py", path.with_suffix(".py")) if file.exists()), None)


def imports_of(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))


def test_what_runs_in_rays_processes_imports_only_the_standard_library():
    unread = [*PACKAGE.glob("probe/**/*.py"), *PACKAGE.glob("plugin/*.py")]
    read, foreign = set(), set()
    while unread:
        file = unread.pop()
        read.add(file)
        for module in imports_of(file):
            top = module.partition(".")[0]
            if top == "rayvitals":
                unread += {source_of(module)} - read - {None}
            elif top not in sys.stdlib_module_names:
                foreign.add((file.name, top))
    # The bridge is loaded only once Ray's dashboard agent has itself imported prometheus_client.
    # Only the type checker imports typing_extensions.
    assert foreign == {("bridge.py", "prometheus_client"), ("records.py", "typing_extensions")}
