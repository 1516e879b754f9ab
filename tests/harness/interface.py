"""Lists the interface of the rayvitals on the path, one promise a line.

At a release, this writes what later code is held to:
python tests/harness/interface.py > tests/fixtures/released-interface.txt
"""

import argparse
import ast
import dataclasses
import enum
import importlib
import inspect
import io
import json
import re
from contextlib import redirect_stdout
from pathlib import Path

import yaml

import rayvitals
from rayvitals import cli, journal, settings
from rayvitals.doctor import check, report

PACKAGE = Path(rayvitals.__file__).parent
FIXTURES = Path(__file__).parents[1] / "fixtures"
VOCABULARY = ("causes", "facts", "events", "incident", "finding", "node", "journal", "settings", "masking")


def promises():
    return sorted({*_commands(), *_settings(), *_metrics(), *_boards(), *_json_output(), *_vocabulary()})


def _commands():
    for name in cli.COMMANDS:
        parser = argparse.ArgumentParser()
        importlib.import_module(f"rayvitals.cli.{name}").add_arguments(parser)
        for action in parser._actions:
            for flag in action.option_strings or ["ARGUMENT"]:
                yield f"command {name} {flag} {'alone' if action.nargs == 0 else 'with a value'}"
                yield from (f"command {name} {flag} {choice}" for choice in action.choices or ())


def _settings():
    """The variables that the manual lists and the code reads."""
    documented = re.findall(r"`(RAYVITALS\w*)`", (PACKAGE.parents[1] / "docs/settings.md").read_text())
    source = "".join(path.read_text() for path in PACKAGE.rglob("*.py"))
    yield from (f"setting {name}" for name in documented if f'"{name}"' in source)
    yield from (f"setting RAYVITALS_DISABLE {source}" for source in settings.SOURCES)


def _metrics():
    (path,) = PACKAGE.glob("sinks/**/*catalog.py")
    catalog = importlib.import_module(".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts))
    for metric in catalog.KEPT + catalog.DERIVED:
        yield f"metric {metric.name} {metric.kind}"
        yield from (f"metric {metric.name} label {label}" for label in metric.labels)


def _boards():
    built = PACKAGE / "dashboards/built"
    for group in yaml.safe_load((built / "rules.yml").read_text())["groups"]:
        for rule in group["rules"]:
            if "alert" in rule:
                yield f"alert {rule['alert']} {rule['labels']['severity']}"
    for board in built.glob("rayvitals-*.json"):
        yield f"board {json.loads(board.read_text())['uid']}"


def _json_output():
    with redirect_stdout(io.StringIO()) as printed:
        cli.main(["explain", "--json", str(FIXTURES / "journal-v1.jsonl")])
    yield from _fields("json explain ", json.loads(printed.getvalue()))
    # These are empty for that journal, and are printed as they are declared.
    explained = importlib.import_module("rayvitals.explain.report")
    for key, kind in {"notes": explained.Note, "unread_nodes": explained.UnreadNode}.items():
        yield from (f"json explain .{key}[].{field.name}" for field in dataclasses.fields(kind))
    checks = (check.Check("name", check.Status.OK, "summary"),)
    yield from _fields("json doctor ", json.loads(report.as_json([check.NodeReport("host", checks)], checks)))
    yield from (f"json doctor status {status.value}" for status in check.Status)
    yield from (f"journal {name} {kind.__name__}" for name, kind in journal.KINDS.items())


def _fields(path, value):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from _fields(f"{path}.{key}", inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _fields(f"{path}[]", inner)


def _vocabulary():
    for name in VOCABULARY:
        module = importlib.import_module(f"rayvitals.{name}")
        for public in _defined_in(module):
            yield from _described(f"{name}.{public}", getattr(module, public))


def _defined_in(module):
    """Its public names, without those that it only imports."""
    for statement in ast.parse(inspect.getsource(module)).body:
        if isinstance(statement, ast.ClassDef | ast.FunctionDef):
            names = [statement.name]
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            names = [each.id for target in targets for each in ast.walk(target) if isinstance(each, ast.Name)]
        elif isinstance(statement, ast.ImportFrom):
            # `from x import y as y` is how a name that has moved stays importable.
            names = [alias.name for alias in statement.names if alias.asname == alias.name]
        else:
            names = []
        yield from (name for name in names if re.match(r"[A-Za-z]\w+", name))


def _described(name, value):
    yield f"name {name}"
    if isinstance(value, enum.EnumMeta):
        yield from (f"name {name}.{key} = {member.value}" for key, member in value.__members__.items())
    elif inspect.isfunction(value) or (inspect.isclass(value) and dataclasses.is_dataclass(value)):
        for position, parameter in enumerate(inspect.signature(value).parameters.values()):
            if parameter.kind is parameter.KEYWORD_ONLY:
                yield f"name {name} takes {parameter.name}"
            else:
                yield from (f"name {name} takes {parameter.name}{how}" for how in ("", f" at {position}"))
            if parameter.default is parameter.empty:
                yield f"name {name} requires {parameter.name}"
    if inspect.isclass(value):
        for member, inner in vars(value).items():
            if not member.startswith("_") and (inspect.isfunction(inner) or isinstance(inner, property)):
                yield from _described(f"{name}.{member}", inner)


if __name__ == "__main__":
    print("\n".join(promises()))
