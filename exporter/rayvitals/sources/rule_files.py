"""Loads the built-in rule files and the user's."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, get_origin

import msgspec
import re2
import yaml

from rayvitals.causes import Cause, Phase, Vendor, advice, meaning
from rayvitals.masking import printable
from rayvitals.rules.matching import Rulebook
from rayvitals.rules.patterns import fault_in
from rayvitals.rules.rule import Rule
from rayvitals.rules.tracebacks import read_traceback

BUILT_IN = Path(__file__).parent.parent / "rules" / "builtin"
_LARGEST_FILE = 1 << 20
_TYPES = {field.name: field.type for field in fields(Rule) if field.name != "from_user"}
_CHOICES = {"cause": Cause, "only_with": Cause, "narrows": Cause, "vendor": Vendor, "during": Phase}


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
    given = {key: _field(key, value) for key, value in entry.items() if value is not None}
    for key in ("id", "cause"):
        if not given.get(key):
            raise RuleFileError(f'"{key}" is missing.')
    rule = Rule(**{"summary": meaning(given["cause"]), "advice": advice(given["cause"]), **given})
    if not (rule.match or rule.needs_traceback):
        raise RuleFileError('"match" is missing.')
    return rule


def _field(key: str, value: Any) -> Any:
    _known("key", key, _TYPES)
    is_list = get_origin(_TYPES[key]) in (tuple, frozenset)
    items = value if is_list and isinstance(value, list) else [value]
    # Spaces at the end of a pattern count, but not the line break that YAML adds to a block.
    items = [
        (item.rstrip("\n") if is_list else item.strip()) if isinstance(item, str) else item for item in items
    ]
    for item in items if key in _CHOICES else ():
        _known(_CHOICES[key].__name__.lower(), item, _CHOICES[key])
    try:
        return msgspec.convert(items if is_list else items[0], _TYPES[key])
    except msgspec.ValidationError:
        wanted = "true or false" if _TYPES[key] is bool else "text. Put single quotes around it"
        raise RuleFileError(f'"{key}" must be {wanted}.') from None


def _known(kind: str, name: object, names: Iterable[str], rule: str | None = None) -> None:
    choices = list(map(str, names))
    if name not in choices:
        close = difflib.get_close_matches(str(name).lower(), choices, 1)
        hint = f'Did you mean "{close[0]}"?' if close else f"Use one of: {', '.join(choices[:50])}."
        raise RuleFileError(f'unknown {kind} "{name}". {hint}', rule)


def _check(rules: list[Rule], taken: set[str]) -> None:
    for rule in rules:
        name = f'"{rule.id}"'
        if rule.id in taken:
            raise RuleFileError("another rule has this id.", name)
        taken.add(rule.id)
        for other in sorted(rule.aftermath_of | rule.yields_to):
            _known("rule or cause", other, [*Cause, *sorted(taken), *(each.id for each in rules)], name)
        patterns = rule.match + rule.unless + rule.exception + rule.in_frame + rule.raised_in
        for pattern in patterns + rule.cancelled_by + rule.ends_job:
            if fault := fault_in(pattern):
                raise RuleFileError(f"cannot use the pattern '{pattern}' (RE2 syntax): {fault}.", name)
        alone = Rulebook([rule])
        for line in rule.examples + rule.counterexamples:
            found = read_traceback(line, alone) if rule.needs_traceback else alone.scan(line)
            if bool(found) != (line in rule.examples):
                verb = "does not match its example" if line in rule.examples else "matches its counterexample"
                raise RuleFileError(f"it {verb} '{line}'.", name)
