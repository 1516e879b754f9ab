"""Loads the built-in rule files and the user's."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from enum import Enum
from pathlib import Path
from typing import Any, TypeVar

import re2
import yaml

from rayvitals.causes import Cause, Vendor, advice, meaning
from rayvitals.masking import printable
from rayvitals.rules.matching import Rulebook
from rayvitals.rules.patterns import fault_in
from rayvitals.rules.rule import Rule

BUILT_IN = Path(__file__).parent.parent / "rules" / "builtin"
_LARGEST_FILE = 1 << 20
_TEXTS = ("id", "cause", "summary", "advice", "vendor")
_LISTS = ("match", "unless", "examples", "counterexamples", "only_with")
_FLAGS = ("stands_alone", "fatal", "vague")

_Member = TypeVar("_Member", bound=Enum)


class RuleFileError(Exception):
    def __init__(self, reason: str, rule: str | None = None) -> None:
        super().__init__(f", rule {rule}: {reason}" if rule else f": {reason}")
        self.reason = reason


def load_rulebook(user_paths: Sequence[str] = ()) -> tuple[Rulebook, list[str]]:
    """The rulebook, and one message for each file that was refused. A folder stands for its rule files."""
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    built_in = [
        rule
        for path in sorted(BUILT_IN.glob("*.yaml"))
        for rule in _rules(yaml.load(path.read_bytes(), loader))
    ]
    added: list[Rule] = []
    refusals = []
    rulebook = None
    for path in _files(user_paths):
        try:
            rules = [replace(rule, from_user=True) for rule in _rules(_read(path))]
            _check(rules, taken={rule.id for rule in built_in + added})
            rulebook = Rulebook(added + rules + built_in)
            added += rules
        except RuleFileError as error:
            refusals.append(printable(f"{path}{error}"))
        except re2.error:
            refusals.append(printable(f"{path}: its patterns are too large. Use fewer counted repeats."))
    return rulebook or Rulebook(built_in), refusals


def _files(paths: Sequence[str]) -> list[Path]:
    files: list[Path] = []
    for path in map(Path, paths):
        try:
            files += sorted(child for child in path.iterdir() if child.suffix in (".yaml", ".yml"))
        except OSError:
            files.append(path)
    return list(dict.fromkeys(files))


def _read(path: Path) -> object:
    try:
        if path.exists() and not path.is_file():
            raise RuleFileError("it is not a readable file or folder.")
        if path.stat().st_size > _LARGEST_FILE:
            raise RuleFileError("it is larger than 1 MB.")
        # The pure loader, because deep nesting overflows the C loader's stack.
        return yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise RuleFileError(f"cannot read it: {error.strerror}.") from error
    except yaml.reader.ReaderError as error:
        raise RuleFileError(f"byte {error.position} is not text. Save the file as UTF-8.") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise RuleFileError(f"not valid YAML: {' '.join(str(error).split())[:300]}") from error


def _rules(document: object) -> list[Rule]:
    if not isinstance(document, dict) or not isinstance(document.get("rules"), list):
        raise RuleFileError('expected a list under "rules:".')
    for key in document:
        _known("key", key, ("rules", "vendor"))
    rules = []
    for number, entry in enumerate(document["rules"], 1):
        if not isinstance(entry, dict):
            raise RuleFileError("expected keys such as id, cause and match.", str(number))
        try:
            rules.append(_rule({"vendor": document.get("vendor"), **entry}))
        except RuleFileError as error:
            name = f'"{entry["id"]}"' if isinstance(entry.get("id"), str) else str(number)
            raise RuleFileError(error.reason, name) from None
    return rules


def _rule(entry: dict[Any, Any]) -> Rule:
    fields = {key: _field(key, value) for key, value in entry.items() if value is not None}
    for key in ("id", "cause", "match"):
        if not fields.get(key):
            raise RuleFileError(f'"{key}" is missing.')
    cause = fields["cause"] = _member("cause", Cause, fields["cause"])
    if "vendor" in fields:
        fields["vendor"] = _member("vendor", Vendor, fields["vendor"])
    fields["only_with"] = frozenset(_member("cause", Cause, name) for name in fields.get("only_with", ()))
    return Rule(**{"summary": meaning(cause), "advice": advice(cause), **fields})


def _field(key: object, value: Any) -> Any:
    _known("key", key, _TEXTS + _LISTS + _FLAGS)
    if key in _FLAGS:
        if not isinstance(value, bool):
            raise RuleFileError(f'"{key}" must be true or false.')
        return value
    texts = value if key in _LISTS and isinstance(value, list) else [value]
    if not all(isinstance(text, str) for text in texts):
        raise RuleFileError(f'"{key}" must be text. Put single quotes around it.')
    return tuple(text.rstrip("\n") for text in texts) if key in _LISTS else texts[0].strip()


def _member(kind: str, members: type[_Member], name: str) -> _Member:
    _known(kind, name, (member.value for member in members))
    return members(name)


def _known(kind: str, name: object, names: Iterable[str]) -> None:
    choices = list(names)
    if name not in choices:
        close = difflib.get_close_matches(str(name).lower(), choices, 1)
        hint = f'Did you mean "{close[0]}"?' if close else f"Use one of: {', '.join(choices)}."
        raise RuleFileError(f'unknown {kind} "{name}". {hint}')


def _check(rules: list[Rule], taken: set[str]) -> None:
    for rule in rules:
        name = f'"{rule.id}"'
        if rule.id in taken:
            raise RuleFileError("another rule has this id.", name)
        taken.add(rule.id)
        for pattern in rule.match + rule.unless:
            if fault := fault_in(pattern):
                raise RuleFileError(f"cannot use the pattern '{pattern}' (RE2 syntax): {fault}.", name)
        alone = Rulebook([rule])
        for line in rule.examples + rule.counterexamples:
            if bool(alone.scan(line)) != (line in rule.examples):
                verb = "does not match its example" if line in rule.examples else "matches its counterexample"
                raise RuleFileError(f"it {verb} '{line}'.", name)
