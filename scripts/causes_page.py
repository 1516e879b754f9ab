"""Writes docs/causes.md from the rules: python scripts/causes_page.py"""

from pathlib import Path

from rayvitals.causes import Cause, advice, meaning
from rayvitals.rules.rule import Rule
from rayvitals.sources.rule_files import load_rulebook

PAGE = Path(__file__).parent.parent / "docs" / "causes.md"
_HEAD = """# Causes

Every cause, with its advice and the [rules](rules.md) that find it in text. A rule's own advice, where
it has any, replaces the cause's. `python scripts/causes_page.py` writes this page from the rules.
"""


def _row(rule: Rule) -> str:
    example = rule.examples[0].strip().replace("|", "\\|")
    own = "" if rule.advice == advice(rule.cause) else _escaped(rule.advice)
    return f"| `{rule.id}` | `` {example} `` | {own} |"


def _escaped(text: str) -> str:
    return text.replace("*", "\\*").replace("~", "\\~").replace("|", "\\|")


def page() -> str:
    rulebook, _ = load_rulebook()
    parts = [_HEAD]
    for cause in Cause:
        parts.append(f"## {cause}\n\n{meaning(cause)}\n\n{_escaped(advice(cause))}\n")
        if rows := [_row(rule) for rule in rulebook.rules if rule.cause is cause]:
            parts.append("\n".join(["| Rule | Example | Advice |", "|---|---|---|", *rows, ""]))
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
